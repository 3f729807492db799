#include "rxe/transport/refusal.h"

#include "rxe/qp.h"

namespace urxe {

tl::unexpected<Refusal> refuse(Refusal::Cause cause, std::string reason) {
    return tl::unexpected(Refusal{cause, std::move(reason)});
}

Syndrome nak_for(const Refusal& refusal) {
    switch (refusal.cause) {
        case Refusal::Cause::invalid_request: return Syndrome::nak(Syndrome::Nak::invalid_request);
        case Refusal::Cause::access_violation:
            return Syndrome::nak(Syndrome::Nak::remote_access_error);
        default: return Syndrome::nak(Syndrome::Nak::remote_operational_error);
    }
}

void report_fatal(Qp& qp, const Refusal& refusal) {
    if (refusal.completed) {
        qp.enter_error();
    } else if (refusal.cause == Refusal::Cause::access_violation) {
        qp.fail_with(IBV_EVENT_QP_ACCESS_ERR,
                     "IBV_EVENT_QP_ACCESS_ERR: refused the peer's request: " + refusal.reason);
    } else if (refusal.cause == Refusal::Cause::invalid_request) {
        qp.fail_with(IBV_EVENT_QP_REQ_ERR,
                     "IBV_EVENT_QP_REQ_ERR: refused the peer's request: " + refusal.reason);
    } else {
        qp.fail_with(IBV_EVENT_QP_FATAL, "IBV_EVENT_QP_FATAL: " + refusal.reason);
    }
}

}  // namespace urxe
