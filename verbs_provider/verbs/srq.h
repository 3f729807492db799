// Shared receive queues.
#pragma once

#include "rxe/srq.h"
#include "verbs_provider/verbs/event_source.h"
#include "verbs_provider/verbs/handle_of.h"

namespace urxe::provider {

class SrqHandle final : public ObjectHandle<SrqHandle, Srq, ibv_srq> {
public:
    static constexpr std::string_view name = "SRQ";

    explicit SrqHandle(Binding& binding);

    void raise(ibv_event_type type) override { events_.raise(type); }

private:
    void silence() override { events_.silence(); }
    bool await_acknowledgements() override {
        return events_.await(*this, {mutex, cond, events_completed, "ibv_ack_async_event"});
    }

    EventSource events_;
};

}  // namespace urxe::provider
