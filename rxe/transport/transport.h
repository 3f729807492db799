// A QP's protocol state. It is made at RTR and dies at RESET, so no connection sees an earlier
// one's.
#pragma once

#include "rxe/wire/burst.h"
#include "rxe/wire/plain.h"
#include "rxe/wire/route.h"

#include <memory>

namespace urxe {

class Qp;
class Responder;
struct SendWqe;

class Transport {
public:
    Transport() = default;
    Transport(const Transport&) = delete;
    Transport& operator=(const Transport&) = delete;
    virtual ~Transport() = default;

    virtual void start_receiving(Psn expected) = 0;
    virtual void start_sending(Psn first) = 0;
    // The QP is about to flush that side's queue.
    virtual void stop_receiving() = 0;
    virtual void stop_sending() = 0;
    // After SQD or SQE.
    virtual void resume() = 0;

    virtual void sends_posted() = 0;
    // The same for one plain request, on a shard that goes straight.
    virtual void plain_send_posted(const SendWqe& /*wqe*/) { sends_posted(); }
    // The QP has checked the service, its state, the keys and the sender's address.
    virtual void receive(const Route& route, const Burst& burst) = 0;
    // Only an RC QP gets these.
    virtual void receive_plain(const PlainPacket& /*packet*/) {}
    // For a congestion notification, which only a reliable QP asks for.
    virtual void slow_down() {}

    // Whether a request was begun and is not complete.
    [[nodiscard]] virtual bool is_sending() const = 0;
    [[nodiscard]] virtual bool owes_replies() const { return false; }
    [[nodiscard]] virtual bool is_waiting_for_receiver() const { return false; }
    [[nodiscard]] virtual Psn send_psn() const = 0;
    [[nodiscard]] virtual Psn expected_psn() const = 0;
    // Null unless the service is reliable.
    virtual Responder* responder() { return nullptr; }
};

std::unique_ptr<Transport> make_transport(Qp& qp);

}  // namespace urxe
