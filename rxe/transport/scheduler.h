// Who sends next. Output is pulled: it stays as QP state until its path has room.
#pragma once

#include "base/speed.h"
#include "rxe/list.h"

#include <array>
#include <cstdint>

namespace urxe {

class Backlog;

// A requester or a responder.
class Sender : public ListHook {
public:
    struct Turn {
        bool has_more = false;
        Backlog* blocked_at = nullptr;  // only if it could send nothing
    };
    enum class Role : std::uint8_t { responder, requester, datagram_sender };

    explicit Sender(Role role) : role_(role) {}
    Sender(const Sender&) = delete;
    Sender& operator=(const Sender&) = delete;
    virtual ~Sender() = default;

    // Sends about one burst's worth.
    virtual Turn take_turn() = 0;
    // Answers `Scheduler::await_flush`. Returns false to wait for the next flush too.
    virtual bool on_flush() { return true; }
    // Answers `Scheduler::force_acks`.
    virtual void force_ack() {}

private:
    friend class Scheduler;

    Role role_;
    bool held_ = false;
};

// The senders that wait for one path, in the order in which they came. Each role has a line of its
// own. Responders need no window, and the peer's window may be waiting for them. Datagrams are
// dropped if the receiver stalls, so they must not queue behind requests, which wait for ever.
class Backlog : public ListHook {
    friend class Scheduler;

    List<Sender>& line(Sender::Role role) { return lines_[static_cast<std::size_t>(role)]; }

    std::array<List<Sender>, 3> lines_;
};

class Scheduler {
public:
    // Gives the sender a turn, unless it waits for one already.
    void wake(Sender& sender) {
        if (sender.held_) {
            withdraw(sender);
        }
        if (!sender.is_linked()) {
            ready_.push_back(sender);
        }
    }

    // Keeps an ACK back, in the hope that it can ride with a request.
    void hold(Sender& sender);
    void release(Sender& sender) {
        if (sender.held_) {
            wake(sender);
        }
    }
    void release_all() {
        while (!held_.empty()) {
            wake(held_.front());
        }
    }
    // The sender has nothing to send any more.
    static void withdraw(Sender& sender) {
        sender.held_ = false;
        sender.unlink();
    }

    // Keeps a sender's turn until the program is about to end a connection.
    void park(Sender& sender) {
        if (!sender.is_linked()) {
            parked_.push_back(sender);
        }
    }
    void unpark_all() { ready_.splice(ready_.end(), parked_); }

    // Leaves the ACKs that wait for room with their paths, since their QPs may be about to go.
    void force_acks();

    // For a sender, in its turn, that must know when the link has sent what it was given.
    void await_flush(Sender& sender) {
        sender.unlink();
        awaiting_flush_.push_back(sender);
    }
    void links_flushed();

    // Hands out a bounded number of turns, and says whether any was used.
    bool run();

    [[nodiscard]] bool has_ready() const { return !ready_.empty(); }
    [[nodiscard]] bool has_waiting() const {
        return !congested_.empty() || !awaiting_flush_.empty();
    }
    [[nodiscard]] bool has_parked() const { return !parked_.empty(); }
    [[nodiscard]] bool has_held() const { return !held_.empty(); }

private:
    URXE_APART bool serve_congested();
    void serve(List<Sender>& line, const Backlog& backlog);
    void requeue(Sender& sender, Sender::Turn turn);

    List<Sender> ready_;
    List<Sender> held_;
    List<Sender> parked_;
    List<Sender> awaiting_flush_;
    List<Backlog> congested_;
    unsigned turns_left_ = 0;
};

}  // namespace urxe
