// What the shards leave to the control thread, since they must not wait for the broker.
#pragma once

#include "net/control/session.h"
#include "net/os/doorbell.h"

#include <functional>
#include <mutex>

namespace urxe {

// Any thread may add one.
class DeferredCalls {
public:
    using Call = std::function<void(broker::Session&)>;

    Doorbell& doorbell() { return doorbell_; }

    // Whether a packet may be added. Other calls are taken for far longer, and then dropped.
    [[nodiscard]] bool has_room() const;
    // Returns its number.
    std::uint64_t add(Call call);
    [[nodiscard]] bool is_done(std::uint64_t number) const { return done_ >= number; }
    // In the order in which they came. The caller serialises its use of the session.
    void run(broker::Session& session) noexcept;

    // A shard cannot go on, so the device must be removed. This needs no memory.
    void report_failure(std::string_view reason) noexcept;
    // Empty until then.
    [[nodiscard]] std::string_view failure();

private:
    Doorbell doorbell_;
    std::mutex mutex_;
    std::vector<Call> waiting_;
    std::atomic<std::uint64_t> added_ = 0;
    std::atomic<std::uint64_t> done_ = 0;
    std::array<char, 128> failure_{};
};

}  // namespace urxe
