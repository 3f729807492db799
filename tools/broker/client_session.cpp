// The requests of a process that uses the device.
#include "net/os/event_signal.h"
#include "tools/broker/client.h"
#include "tools/broker/server.h"

#include <array>
#include <optional>
#include <utility>

namespace urxe::broker {

void Client::serve(request::OpenShare& request) {
    answer(process_table().open_share(process_, request.share, request.path));
}

void Client::serve(request::CloseShare& request) {
    process_table().close_share(process_, request.share);
}

void Client::serve(request::Charge& request) {
    answer(process_table().charge(process_, request));
}

void Client::serve(request::AcquireBlock& request) {
    answer(process_table().acquire_block(process_, request));
}

void Client::serve(request::Join& request) {
    answer(process_table().join(process_, request.group));
}

void Client::serve(request::Leave& request) {
    process_table().leave(process_, request.group);
}

void Client::serve(request::Multicast& request) {
    server_.device()->multicast(request.datagram);
}

// A shared target is as slow as the process that has its requests, so that one is asked.
void Client::serve(request::Inquire& request) {
    const XrcTarget* target = xrc().find(request.qp);
    const std::optional<ClientId> executor =
        target != nullptr ? target->busy_executor() : std::nullopt;
    const Process* asked =
        executor ? process_table().find(*executor) : process_table().owner_of(request.qp.block());
    if (asked == nullptr) {
        QpReport report = xrc().report(request.qp);
        report.asked_at = request.asked_at;
        process_table().pass_on_reports(process_, std::array{report});
    } else if (!asked->events->is_congested()) {
        asked->tell(event::ReportWanted{static_cast<std::uint32_t>(process_), request.qp,
                                        request.asked_at});
    }
}

void Client::serve(request::Report& request) {
    // Of a shared target a process has only a placeholder.
    for (QpReport& report : request.reports) {
        if (report.number.block() == broker_block) {
            const Duration asked_at = report.asked_at;
            report = xrc().report(report.number);
            report.asked_at = asked_at;
        }
    }
    if ((request.ticket & control_ticket) == 0) {
        if (process_table().find(ClientId{request.ticket}) != nullptr) {
            process_table().pass_on_reports(ClientId{request.ticket}, request.reports);
        }
    } else if (Client* asker = server_.find(ClientId{request.ticket & ~control_ticket})) {
        asker->take_report(process_, std::move(request));
    }
}

void Client::serve(request::ShareCapture& request) {
    answer(server_.device()->captures().add(process_, std::move(request.file.received)));
}

void Client::serve(request::OpenDomain& request) {
    answer(
        xrc().domains().open(process_, std::move(request.file), request.flags).map([](DomainId id) {
            return reply::DomainOpened{id};
        }));
}

void Client::serve(request::CloseDomain& request) {
    xrc().domains().close(process_, request.domain);
    send(reply::Done{});
}

void Client::serve(request::HoldTarget& request) {
    answer(xrc().hold(process_, request).map([](Qpn target) { return reply::TargetHeld{target}; }));
}

void Client::serve(request::ReleaseTarget& request) {
    xrc().release(process_, request);
    send(reply::Done{});
}

void Client::serve(request::ModifyTarget& request) {
    answer(xrc().find_held(process_, request.target).and_then([&](XrcTarget* target) {
        return target->modify(request, server_.device()->port(),
                              server_.device()->options().profile);
    }));
}

void Client::serve(request::QueryTarget& request) {
    answer(xrc().find_held(process_, request.target).map([](const XrcTarget* target) {
        return reply::TargetAttributes{target->query()};
    }));
}

void Client::serve(request::Relay& request) {
    xrc().receive(request.request.route, request.request.burst());
}

void Client::serve(request::TargetProgress& request) {
    if (XrcTarget* target = xrc().find(request.target)) {
        target->learn(process_, request);
    }
}

void Client::serve(request::TargetRaised& request) {
    if (XrcTarget* target = xrc().find(request.target)) {
        target->learn(request);
    }
}

void Client::serve(request::LastProgress& request) {
    if (XrcTarget* target = xrc().find(request.progress.target)) {
        target->learn(process_, request);
    }
}

void Client::serve(request::Resumed& /*request*/) {
    xrc().resume_after(process_);
}

void Client::serve(request::OpenCmChannel& request) {
    if (!is_event_signal(request.signal.received.get())) {
        return answer<void>(fail(EBADF, "the event channel's descriptor has been closed"));
    }
    server_.device()->cm().open_channel(process_, request.channel,
                                        std::move(request.signal.received));
    send(reply::Done{});
}

void Client::serve(request::CloseCmChannel& request) {
    server_.device()->cm().close_channel(process_, request.channel);
    send(reply::Done{});
}

void Client::serve(request::RunCmCommand& request) {
    answer(server_.device()->cm().serve(process_, request.command));
}

}  // namespace urxe::broker
