// A responder's last ACK, kept where it outlives the process, for someone else to send.
#pragma once

#include "rxe/wire/burst.h"
#include "rxe/wire/route.h"

#include <atomic>
#include <optional>

namespace urxe {

// A shard counts the moments at which all of its ACKs had left. One that was noted since the last
// such moment may not have. To send it a second time does no harm.
using AckEpoch = std::atomic<std::uint64_t>;

struct LastAck {
    Route route;
    Header header;  // whose `source` is the QP that owed it
};

// Zeroed memory owes nothing. It is read only after its process has ended.
class alignas(64) OwedAck {
public:
    // With `may_be_lost`, an ACK counts as unsent even after it has left.
    void connect(const Route& route, Service service, Qpn peer, bool may_be_lost = false) {
        forget();
        std::atomic_signal_fence(std::memory_order_release);
        route_ = route;
        peer_ = peer;
        is_xrc_ = service == Service::xrc ? 1 : 0;
        may_be_lost_ = may_be_lost ? 1 : 0;
    }
    void forget() { epoch_.store(0, std::memory_order_relaxed); }

    void note(Psn psn, std::uint32_t msn, const AckEpoch& now) {
        numbers_.store(std::uint64_t{msn} << 32 | psn.value(), std::memory_order_relaxed);
        epoch_.store(now.load(std::memory_order_relaxed), std::memory_order_release);
    }

    [[nodiscard]] std::optional<LastAck> if_unsent(Qpn owner, const AckEpoch& last) const {
        if (epoch_ == 0 || (epoch_ != last && may_be_lost_ == 0)) {
            return std::nullopt;
        }
        return LastAck{route_,
                       {.service = is_xrc_ != 0 ? Service::xrc : Service::rc,
                        .operation = Operation::acknowledge,
                        .syndrome = Syndrome::ack(),
                        .destination = Qpn(peer_.value()),
                        .psn = Psn(static_cast<std::uint32_t>(numbers_)),
                        .msn = static_cast<std::uint32_t>(numbers_ >> 32) & mask24,
                        .source = owner}};
    }

private:
    Route route_;
    Qpn peer_;
    std::uint8_t is_xrc_ = 0;
    std::uint8_t may_be_lost_ = 0;
    std::atomic<std::uint64_t> numbers_ = 0;  // PSN and MSN, so one store sets both
    AckEpoch epoch_ = 0;
};

static_assert(sizeof(OwedAck) == 64);

}  // namespace urxe
