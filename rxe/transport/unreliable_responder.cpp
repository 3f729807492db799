#include "rxe/transport/unreliable_responder.h"

namespace urxe {

void UnreliableResponder::receive(const Route& route, const Burst& burst) {
    if (qp_.service() == Service::uc) {
        receive_connected(burst);
    } else if (const Outcome<> outcome = executor_.datagram(route, burst); !outcome) {
        on_refusal(outcome.error());
    }
}

void UnreliableResponder::receive_connected(const Burst& burst) {
    const Header& header = burst.header;
    const bool follows = std::exchange(expected_, header.psn + header.packets) == header.psn;
    // The first packet of a message is taken with any PSN: it is how the QP finds its place again.
    if (header.first) {
        framing_.abandon();
    } else if (!follows || !is_in_message_) {
        is_in_message_ = false;
        qp_.shard().counters().add(Counter::out_of_seq_request, header.packets);
        return;
    }
    Outcome<> outcome;
    if (Status framed = framing_.check(burst, qp_.mtu()); !framed) {
        outcome = refuse(Refusal::Cause::invalid_request, std::move(framed.error().reason));
    } else {
        outcome =
            header.operation == Operation::send ? executor_.send(burst) : executor_.write(burst);
    }
    framing_.accept(header);
    is_in_message_ = outcome && !header.last;
    if (!outcome) {
        on_refusal(outcome.error());
    }
}

// Only the program's own mistake stops the QP. What a sender can cause is just dropped.
void UnreliableResponder::on_refusal(const Refusal& refusal) {
    if (refusal.cause == Refusal::Cause::operational) {
        report_fatal(qp_, refusal);
    } else if (refusal.cause == Refusal::Cause::not_ready) {
        qp_.shard().counters().add(Counter::drop_no_receive);
    } else {
        qp_.shard().counters().add(Counter::drop_invalid_request);
        if (!refusal.completed && !std::exchange(has_explained_, true)) {
            qp_.explain("dropped a message, as UC does without telling its sender: " +
                        refusal.reason);
        }
    }
}

}  // namespace urxe
