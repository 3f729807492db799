// A path whose packets pass a tap before they reach the link's own path.
#pragma once

#include "net/tap/tap.h"
#include "rxe/path.h"

#include <map>
#include <memory>
#include <vector>

namespace urxe {

class TappedPath final : public Path, public std::enable_shared_from_this<TappedPath> {
public:
    using List = std::vector<std::shared_ptr<TappedPath>>;

    // The path enters itself in `waiting` when it begins to keep packets back.
    TappedPath(std::shared_ptr<Path> inner, Tap& tap, List& waiting);

    bool has_room(std::uint32_t bytes) override;
    bool has_room_for_datagram(std::uint32_t bytes) override;
    void send(const Route& route, const Burst& burst) override;
    // Faults and captures are about packets, and an ACK is one.
    [[nodiscard]] bool carries_acks() const override {
        return is_bypassed() && inner_->carries_acks();
    }
    [[nodiscard]] bool is_holding() const override {
        return !kept_.empty() || inner_->is_holding();
    }
    [[nodiscard]] std::uint64_t position() const override { return inner_->position(); }
    // A stopped peer is no excuse for silence when the packet may never have reached it.
    [[nodiscard]] bool is_unread(std::uint64_t position) const override {
        return !tap_.has_faults() && inner_->is_unread(position);
    }
    [[nodiscard]] bool is_broken() const override { return inner_->is_broken(); }

    // Passes on what is due by then, as far as there is room. Says whether that was all it kept.
    bool release(Time now);
    // When `release` next has work, unless it waits for room.
    [[nodiscard]] Time deadline() const;

private:
    struct Kept {
        Route route;
        Header header;
        std::vector<std::byte> payload;
    };

    [[nodiscard]] bool is_bypassed() const { return !is_affected_ && !tap_.is_active(); }
    bool inner_has_room(const Burst& burst);
    void follow_medium();
    URXE_APART void send_through_tap(const Route& route, const Burst& burst);
    void send_with_faults(const Route& route, const Burst& burst);
    void send_in_order(const Route& route, const Burst& burst);
    void keep(const Route& route, const Burst& burst, Time due);
    void pass_on(const Route& route, const Burst& burst);

    std::shared_ptr<Path> inner_;
    Tap& tap_;
    List& waiting_;
    std::multimap<Time, Kept> kept_;  // by when each is due
    std::size_t kept_bytes_ = 0;
    Time last_in_order_{};  // when the last one is due that nothing may overtake
    bool lacks_room_ = false;
    bool is_affected_ = false;  // by faults, which may have ended since
};

}  // namespace urxe
