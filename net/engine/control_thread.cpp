// The thread that runs the shards' deferred calls, and takes what the broker says unasked.
#include "net/control/snapshot.h"
#include "net/engine/driver.h"
#include "net/engine/engine.h"
#include "net/engine/stand_ins.h"

namespace urxe {

// For one batch of events.
class Engine::EventHandler {
public:
    explicit EventHandler(Engine& engine) : engine_(engine), device_(engine.device_) {}

    void operator()(broker::event::PortChanged& event) {
        device_.set_port(std::move(event.port));
        for (const auto& driver : engine_.drivers()) {
            driver->links().follow_port();
            driver->wake();
        }
    }

    void operator()(broker::event::SocketAdded& event) {
        for (const auto& driver : engine_.drivers()) {
            if (driver->links().first_block() == event.socket.block) {
                driver->catch_up();  // the socket that this replaces may hold something
                driver->links().add_socket(std::move(event.socket));
                driver->wake();
                return;
            }
        }
    }

    // Multicast, or the last ACK of a process that has ended.
    void operator()(const broker::event::Datagram& event) {
        if (event.header.operation == Operation::acknowledge) {
            catch_up();
            Qp* qp = device_.find<Qp>(event.header.destination.value());
            if (qp == nullptr || qp->peer() != event.header.source || !qp->can_send() ||
                qp->send_queue().empty()) {
                return;
            }
        }
        device_.receive(event.route, event.burst());
    }

    void operator()(const broker::event::ReportWanted& event) {
        std::vector<QpReport> reports;
        if (event.qp) {
            catch_up();
            reports.emplace_back(device_.report(*event.qp)).asked_at = event.asked_at;
        } else {
            reports = device_.report_all();
            report_snapshot(event.ticket);
        }
        engine_.deferred_.add([ticket = event.ticket, reports = std::move(reports)](
                                  broker::Session& session) { session.report(ticket, reports); });
    }

    // What the peer sent before its report must not pass for silence.
    void operator()(const broker::event::Reported& event) {
        catch_up();
        for (Shard* shard : device_.shards()) {
            shard->inquiries().learn(event.report);
        }
    }

    void operator()(const broker::event::PacketFaults& event) {
        engine_.faults_ = event.spec;
        for (const auto& driver : engine_.drivers()) {
            driver->links().set_faults(event.spec);
        }
    }

    void operator()(const broker::event::PartitionsChanged& event) {
        engine_.partitions_ = event.partitions;
        for (const auto& driver : engine_.drivers()) {
            driver->links().set_partitions(event.partitions);
        }
    }

    void operator()(const broker::event::QpFault& event) {
        if (Qp* qp = device_.find<Qp>(event.qp.value())) {
            qp->fail_with(IBV_EVENT_QP_FATAL, "IBV_EVENT_QP_FATAL: forced by `urxe fault`");
        }
    }

    void operator()(const broker::event::TargetRequest& event) {
        engine_.stand_ins_->execute(event);
    }

    void operator()(const broker::event::TargetDisconnected& event) {
        engine_.stand_ins_->dismiss(event.target);
    }

    void operator()(const broker::event::TargetEvent& event) {
        if (Qp* qp = device_.find<Qp>(event.placeholder.value());
            qp != nullptr && qp->number() == event.target) {
            qp->raise(event.type);
        }
    }

    void operator()(const broker::event::Removed& event) {
        catch_up();
        engine_.remove(event.reason);
    }

private:
    // The threads are looked at once the shards run again, or they would all wait for a lock.
    void report_snapshot(std::uint32_t ticket) {
        broker::Snapshot snapshot;
        for (Inspected& inspected : engine_.inspected_) {
            inspected.add_to(snapshot);
        }
        engine_.deferred_.add(
            [ticket, snapshot = std::move(snapshot)](broker::Session& session) mutable {
                snapshot.threads = find_thread_waits();
                session.report(ticket, std::move(snapshot));
            });
    }

    void catch_up() {
        if (!std::exchange(has_caught_up_, true)) {
            for (const auto& driver : engine_.drivers()) {
                driver->catch_up();
            }
        }
    }

    Engine& engine_;
    Device& device_;
    bool has_caught_up_ = false;
};

void Engine::handle_events() {
    // Bounded, since multicast and the requests of shared XRC targets arrive this way.
    constexpr std::size_t most_events = 256;
    std::vector<broker::Event> events;
    before_wait();
    try {
        for (std::optional<broker::Event> event;
             events.size() < most_events && (event = session_->next_event());) {
            events.push_back(std::move(*event));
            if (std::holds_alternative<broker::event::SocketAdded>(events.back())) {
                break;  // the next may need the descriptor of the socket that this replaces
            }
        }
    } catch (const std::exception& error) {
        deferred_.report_failure(error.what());
    }
    after_wait();

    EventHandler handler(*this);
    for (broker::Event& event : events) {
        try {
            if (deferred_.failure().empty()) {
                std::visit(handler, event);
            }
        } catch (const std::exception& error) {
            deferred_.report_failure(error.what());
        }
    }
    if (const std::string_view reason = deferred_.failure(); !reason.empty()) {
        remove(reason);
    }
}

void Engine::run_control_thread() {
    while (!is_stopping_) {
        {
            const Guard guard(*this);
            handle_events();
            if (!device_.is_present()) {
                return;
            }
            control_descriptors_ = {{session_->event_descriptor(), POLLIN, 0}};
        }
        if (!deferred_.doorbell().wait(control_descriptors_, never)) {
            deferred_.report_failure(closed_by_program);
        }
    }
}

}  // namespace urxe
