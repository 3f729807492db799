// The packets that faults keep back from one path, each until its time.
#pragma once

#include "rxe/path.h"

#include <functional>
#include <map>
#include <vector>

namespace urxe {

// While it lives the path counts as lossy, so that its window shrinks and a lost tail is soon
// probed.
class DelayLine {
public:
    explicit DelayLine(Path& path);
    DelayLine(const DelayLine&) = delete;
    DelayLine& operator=(const DelayLine&) = delete;
    ~DelayLine();

    [[nodiscard]] Path& path() const { return *path_; }
    [[nodiscard]] bool is_path_in_use() const { return path_.use_count() > 1; }
    [[nodiscard]] bool path_has_room(const Burst& burst) const;

    [[nodiscard]] bool empty() const { return kept_.empty(); }
    [[nodiscard]] bool is_full() const;
    [[nodiscard]] std::size_t kept_bytes() const { return kept_bytes_; }
    // Whether it keeps a packet that no later one may overtake.
    [[nodiscard]] bool has_queue() const {
        return !empty() && kept_.begin()->first <= last_in_order_;
    }

    void keep_in_order(const Route& route, const Burst& burst, Time due);
    void keep(const Route& route, const Burst& burst, Time due);

    // True at most once in each `interval`.
    bool take_turn_to_mark(Time now, Duration interval);

    // Hands on what is due by then, as far as the path has room.
    void release(Time now, const std::function<void(const Route&, const Burst&)>& pass_on);
    // When `release` next has work, unless it waits for room.
    [[nodiscard]] Time deadline() const;

private:
    struct Kept {
        Route route;
        Header header;
        std::vector<std::byte> payload;
        std::uint32_t packets_released = 0;
    };

    std::shared_ptr<Path> path_;
    std::multimap<Time, Kept> kept_;  // by when each is due
    std::size_t kept_bytes_ = 0;
    Time last_in_order_{};
    Time next_mark_{};
    bool lacks_room_ = false;
};

}  // namespace urxe
