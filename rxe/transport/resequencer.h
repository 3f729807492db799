// Holds a few packets that have overtaken another, so that a swap does not cost a whole window.
#pragma once

#include "rxe/shard.h"

#include <vector>

namespace urxe {

// The gap is taken for a loss when more has come behind it than fits here, or after a short time.
// The client then gets all that was held, as it came.
class Resequencer final : public Timer {
public:
    class Client {
    public:
        Client() = default;
        Client(const Client&) = delete;
        Client& operator=(const Client&) = delete;
        virtual ~Client() = default;

        // Whether the burst is ahead of its turn, so that `take` would treat the gap as a loss.
        [[nodiscard]] virtual bool is_early(const Header& header) const = 0;
        virtual void take(const Burst& burst) = 0;
    };

    Resequencer(Timers& timers, Client& client) : timers_(timers), client_(client) {}

    URXE_APART void receive(const Burst& burst);
    [[nodiscard]] bool is_holding() const { return !held_.empty(); }

    Time expire(Time now) override;

private:
    struct Held {
        Header header;
        std::vector<std::byte> data;
    };

    [[nodiscard]] bool hold(const Burst& burst);
    void release_those_in_turn();
    void release_all();

    Timers& timers_;
    Client& client_;
    std::vector<Held> held_;
    bool is_timed_ = false;
};

}  // namespace urxe
