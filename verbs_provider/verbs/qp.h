// Queue pairs.
#pragma once

#include "rxe/qp.h"
#include "verbs_provider/verbs/event_source.h"
#include "verbs_provider/verbs/handle_of.h"
#include "verbs_provider/verbs/send_batch.h"

namespace urxe::provider {

// An ibv_qp is the beginning of an ibv_qp_ex.
class QpHandle : public ObjectHandle<QpHandle, Qp, ibv_qp_ex, abi::Qp> {
public:
    static constexpr std::string_view name = "QP";

    QpHandle(Binding& binding, void* user_context);

    // Shows the program the object's number, type and state.
    void describe();

    // These two need the engine's lock.
    virtual Status modify(Engine::Guard& /*guard*/, const ibv_qp_attr& attributes, int mask) {
        return object->modify(attributes, mask);
    }
    virtual Result<ibv_qp_attr> query(const Engine::Guard& /*guard*/) const {
        return object->query();
    }

    void raise(ibv_event_type type) override { events_.raise(type); }

    std::unique_ptr<SendBatch> batch;  // if it was made for ibv_wr_*

protected:
    Status release(Engine::Guard& guard) override;

private:
    void silence() override { events_.silence(); }
    bool await_acknowledgements() override {
        return events_.await(
            *this, {qp_base.mutex, qp_base.cond, qp_base.events_completed, "ibv_ack_async_event"});
    }

    EventSource events_;
};

}  // namespace urxe::provider
