// The half of a responder that touches memory and receive queues. It knows nothing of PSNs.
#pragma once

#include "rxe/device.h"
#include "rxe/memory/protection.h"
#include "rxe/qp.h"
#include "rxe/transport/refusal.h"

#include <string>

namespace urxe {

// Memory as a request names it.
struct RemoteRange {
    std::uint64_t address = 0;
    MemoryKey rkey;
    std::uint32_t length = 0;
    std::uint32_t srqn = 0;
};

// Bursts come in order, and their framing has been checked.
class Executor {
public:
    explicit Executor(Qp& qp) : qp_(qp) {}

    Outcome<> send(const Burst& burst);
    Outcome<> write(const Burst& burst);
    Outcome<> datagram(const Route& route, const Burst& burst);
    [[nodiscard]] bool send_straight(const PlainPacket& packet) const;
    [[nodiscard]] bool write_straight(const PlainPacket& packet) const;

    [[nodiscard]] Outcome<> check_read(const RemoteRange& range) const;
    [[nodiscard]] Outcome<> read(const RemoteRange& range, Gather& gather) const;
    // Returns the value from before.
    [[nodiscard]] Outcome<std::uint64_t> atomic(const Header& header) const;
    [[nodiscard]] Outcome<> atomic_write(const Burst& burst) const;
    [[nodiscard]] Outcome<> flush(const Header& header) const;

    // Flushes the receive of a message that will not end.
    void stop();
    // Another executor has had the requests since, so none continues a message of this one.
    void forget_message() {
        stop();
        target_ = {};
        placed_ = 0;
    }

private:
    [[nodiscard]] Outcome<Protection> protection_for(std::uint32_t srqn) const;
    [[nodiscard]] Outcome<Protection> receive_protection() const;
    [[nodiscard]] Outcome<Place> locate(const RemoteRange& range, unsigned rights) const;
    [[nodiscard]] Outcome<std::uint64_t> update_word(const Header& header, unsigned rights,
                                                     WordUpdate update) const;

    [[nodiscard]] URXE_APART Srq* xrc_srq(std::uint32_t srqn) const;
    [[nodiscard]] bool take_receive();
    Outcome<> place_in_receive(const Protection& protection, Payload payload);
    Outcome<> complete_receive(ibv_wc wc, const Header& header);
    URXE_COLD tl::unexpected<Refusal> fail_receive(Refusal::Cause cause, ibv_wc_status status,
                                                   std::string reason);
    URXE_COLD tl::unexpected<Refusal> refuse_write(const Header& header, Refusal refusal);
    [[nodiscard]] bool push(ibv_wc wc, bool solicited);

    Qp& qp_;
    RemoteRange target_;        // of the message that is arriving; only `srqn` for a send
    std::uint32_t placed_ = 0;  // of its bytes
    // A UC QP keeps the receive of a message that it lost a part of for the next one.
    bool holds_receive_ = false;
    ReceiveRequest receive_{};
};

}  // namespace urxe
