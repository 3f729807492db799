#include "net/engine/core.h"

#include "net/os/log.h"
#include "rxe/qp.h"

#include <random>

namespace urxe {
namespace {

// Enough for a full ring or socket buffer. The bound is against a peer that keeps sending.
constexpr unsigned most_rounds = 1024;

}  // namespace

Core::Core(const Options& options, std::unique_ptr<broker::Session> session)
    : session_(std::move(session)),
      network_(options.device, *session_, device_),
      device_(*this, session_->initial_port(), session_->counters(), session_->pool_usage(),
              std::random_device()()) {}

Status Core::tap_traffic(const Options& options) {
    const Result<FaultSpec> faults = FaultSpec::parse(options.fault);
    if (!faults) {
        return fail(faults.error().code, "URXE_FAULT: {}", faults.error().reason);
    }
    network_.tap().set_faults(*faults);
    if (!options.pcap.empty()) {
        Result<Capture> capture = Capture::open(options.pcap);
        URXE_TRY(capture);
        URXE_TRY(session_->share_capture(capture->file()));
        network_.tap().set_capture(std::move(*capture));
    }
    return {};
}

void Core::tick(Time now) {
    device_.timers().tick(now);
    device_.transmit();
}

void Core::drain() {
    network_.look_everywhere();
    for (unsigned round = 0; round < most_rounds && receive(); ++round) {
        transmit();
    }
}

// One `transmit` is bounded, and a thousand QPs may have an ACK to send.
void Core::send_all() {
    release_held_acks();
    for (unsigned round = 0; round < most_rounds && transmit();) {
        ++round;
    }
}

void Core::settle() {
    handle_events();  // a ring that was offered may hold something
    // Twice, as each step can feed the other between QPs of this process.
    for (int pass = 0; pass < 2; ++pass) {
        send_all();
        drain();
    }
    send_all();
    device_.scheduler().unpark_all();
    send_all();
    network_.flush_delayed();
}

void Core::handle_events() {
    // Bounded, since multicast and the requests of shared XRC targets arrive this way.
    constexpr unsigned most_events = 256;
    for (unsigned count = 0; count < most_events; ++count) {
        std::optional<broker::Event> event = session_->next_event();
        if (!event) {
            break;
        }
        descriptors_changed_ = true;
        std::visit([this](auto& each) { handle(std::move(each)); }, *event);
    }
}

void Core::handle(broker::event::PortChanged event) {
    network_.set_port(event.port);
    device_.set_port(std::move(event.port));
}

void Core::handle(broker::event::SocketAdded event) {
    network_.add_socket(std::move(event.socket));
}

// Its producer would take a ring that nobody reads for that of a slow peer, and wait for ever.
void Core::handle(broker::event::RingOffered event) {
    if (const Status accepted = network_.accept_ring(std::move(event)); !accepted) {
        remove(accepted.error().reason);
    }
}

void Core::handle(const broker::event::PeerGone& event) {
    network_.drop_peer(event.id);
}

void Core::handle(const broker::event::Datagram& event) {
    device_.receive(event.route, event.burst());
}

void Core::handle(const broker::event::ReportWanted& event) {
    session_->report(event.ticket,
                     event.qp ? std::vector{device_.report(*event.qp)} : device_.report_all());
}

void Core::handle(const broker::event::Reported& event) {
    device_.learn(event.report);
}

void Core::handle(const broker::event::PacketFaults& event) {
    network_.tap().set_faults(event.spec);
}

void Core::handle(const broker::event::QpFault& event) {
    if (Qp* qp = device_.find<Qp>(event.qp.value())) {
        qp->fail_with(IBV_EVENT_QP_FATAL, "IBV_EVENT_QP_FATAL: forced by `urxe fault`");
    }
}

void Core::handle(const broker::event::TargetRequest& event) {
    stand_ins_.execute(event);
}

void Core::handle(const broker::event::TargetDisconnected& event) {
    stand_ins_.dismiss(event.target);
}

void Core::handle(const broker::event::TargetEvent& event) {
    if (Qp* qp = device_.find<Qp>(event.placeholder.value());
        qp != nullptr && qp->number() == event.target) {
        qp->raise(event.type);
    }
}

void Core::handle(const broker::event::Removed& event) {
    drain();
    send_all();
    remove(event.reason);
}

void Core::remove(std::string_view reason) {
    if (!device_.check_present()) {
        return;
    }
    const CancellationDeferred deferred;
    log::error("urxe0 is gone: {}", reason);
    device_.remove();
    stand_ins_.dismiss_all();
    network_.close();
    session_->hang_up();
    descriptors_changed_ = true;
}

void Core::abandon() {
    network_.close();
    memory_.close();
    session_->abandon();
}

Result<Block> Core::acquire_block() {
    auto grant = session_->acquire_block(first_block_);
    URXE_TRY(grant);
    first_block_ = first_block_.value_or(grant->block);
    for (broker::BlockSocket& socket : grant->sockets) {
        network_.add_socket(std::move(socket));
        descriptors_changed_ = true;
    }
    return grant->block;
}

void Core::explain(std::string_view line) {
    log::warn("{}", line);
}

}  // namespace urxe
