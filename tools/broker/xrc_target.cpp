#include "tools/broker/xrc_target.h"

#include "rxe/qp_attributes.h"

namespace urxe::broker {
namespace {

// A stopped process holds up its targets' requests. Beyond these they are dropped, and sent again.
constexpr std::uint32_t most_outstanding_requests = 256;
constexpr std::size_t most_waiting_requests = 8192;
constexpr std::size_t most_waiting_bytes = std::size_t{32} << 20;  // of all targets

std::size_t footprint(const event::Datagram& request) {
    return sizeof request + request.payload.size();
}

}  // namespace

bool XrcTarget::is_held_by(ClientId process) const {
    const auto first = holders_.lower_bound({process, Qpn()});
    return first != holders_.end() && first->first == process;
}

void XrcTarget::save() {
    if (is_held()) {
        shared_.journal.put(Table::xrc_targets, number_.value(), *this);
    } else {
        shared_.journal.erase(Table::xrc_targets, number_.value());
    }
}

Status XrcTarget::restore() {
    URXE_TRY(shared_.journal.get(Table::xrc_targets, number_.value(), *this));
    const auto is_known = [this](ClientId id) { return shared_.process_table.find(id) != nullptr; };
    if (!is_held() || !std::ranges::all_of(holders_, is_known, &Holder::first) ||
        !std::ranges::all_of(stand_ins_, is_known)) {
        return Journal::damaged();
    }
    shared_.connections = std::max(shared_.connections, connection_);
    awaits_executor_ = outstanding_ > 0;
    return {};
}

void XrcTarget::learn(ClientId from, const request::LastProgress& last) {
    if (!awaits_executor_ || from != executor_ || last.turn != turn_ ||
        last.progress.connection != connection_) {
        return;
    }
    if (last.progress.sequencing) {
        sequencing_ = *last.progress.sequencing;
    } else {
        fail_with(IBV_EVENT_QP_FATAL);
    }
}

void XrcTarget::resume_after(ClientId process) {
    if (awaits_executor_ && process == executor_) {
        awaits_executor_ = false;
        outstanding_ = 0;
        save();
        forward_waiting();
    }
}

void XrcTarget::hold(const Holder& holder) {
    holders_.insert(holder);
    save();
}

void XrcTarget::release(const Holder& holder) {
    holders_.erase(holder);
    if (!is_held()) {
        disconnect();
    }
    save();
}

void XrcTarget::forget(ClientId process) {
    std::erase_if(holders_, [process](const Holder& holder) { return holder.first == process; });
    stand_ins_.erase(process);
    if (!is_held()) {
        disconnect();
    } else if (executor_ == process) {
        outstanding_ = 0;  // it has acknowledged nothing that it did not report
        awaits_executor_ = false;
        forward_waiting();
    }
    save();
}

Status XrcTarget::modify(const request::ModifyTarget& change, const Port& port,
                         const Profile& profile) {
    const unsigned mask = applicable_attributes(IBV_QPT_XRC_RECV, change.mask);
    URXE_TRY(check_modification(IBV_QPT_XRC_RECV, attributes_.qp_state, change.attributes, mask,
                                port, profile));
    copy_attributes(attributes_, change.attributes, mask);
    if ((mask & IBV_QP_AV) != 0) {
        route_ = change.route;
    }
    if ((mask & IBV_QP_STATE) != 0) {
        enter(change.attributes.qp_state);
    }
    save();
    return {};
}

void XrcTarget::enter(ibv_qp_state next) {
    const ibv_qp_state previous = std::exchange(attributes_.qp_state, next);
    if (next == IBV_QPS_RTR) {
        connection_ = ++shared_.connections;
        established_ = false;
        sequencing_ = {.expected = Psn(attributes_.rq_psn)};
    } else if (next == IBV_QPS_RTS) {
        attributes_.en_sqd_async_notify = 0;
    } else if (next == IBV_QPS_SQD) {
        if (previous == IBV_QPS_RTS && attributes_.en_sqd_async_notify != 0) {
            raise(IBV_EVENT_SQ_DRAINED);  // it has no send queue to wait for
        }
    } else if (next == IBV_QPS_ERR) {
        disconnect();
    } else if (next == IBV_QPS_RESET) {
        disconnect();
        attributes_ = {};
        route_ = {};
        sequencing_ = {};
    }
    save();
}

void XrcTarget::disconnect() {
    for (const ClientId process : std::exchange(stand_ins_, {})) {
        shared_.process_table.process(process).tell(event::TargetDisconnected{number_});
    }
    while (!waiting_.empty()) {
        take_waiting();
    }
    connection_ = 0;
    outstanding_ = 0;
    awaits_executor_ = false;
}

ibv_qp_attr XrcTarget::query() const {
    ibv_qp_attr current = attributes_;
    current.cur_qp_state = current.qp_state;
    current.rq_psn = sequencing_.expected.value();
    return current;
}

QpReport XrcTarget::report() const {
    const ibv_mtu mtu = attributes_.path_mtu;
    return {.number = number_,
            .exists = true,
            .type = IBV_QPT_XRC_RECV,
            .state = static_cast<std::uint8_t>(attributes_.qp_state),
            .mtu = static_cast<std::uint16_t>(mtu != 0 ? mtu_bytes(mtu) : 0),
            .local_gid = route_.source,
            .peer_gid = route_.destination,
            .peer = Qpn(attributes_.dest_qp_num),
            .send_psn = Psn(attributes_.sq_psn),
            .expected_psn = sequencing_.expected};
}

void XrcTarget::fail_with(ibv_event_type type) {
    if (attributes_.qp_state != IBV_QPS_ERR) {
        enter(IBV_QPS_ERR);
        raise(type);
    }
}

void XrcTarget::raise(ibv_event_type type) const {
    for (const auto& [process, placeholder] : holders_) {
        shared_.process_table.process(process).tell(event::TargetEvent{number_, placeholder, type});
    }
}

void XrcTarget::receive(event::Datagram request) {
    if (!is_connected()) {
        shared_.counters.add(Counter::drop_qp_state, request.header.packets);
    } else if (waiting_.size() == most_waiting_requests ||
               (!waiting_.empty() && shared_.waiting_bytes > most_waiting_bytes)) {
        shared_.counters.add(Counter::drop_link_full, request.header.packets);
    } else {
        shared_.waiting_bytes += footprint(request);
        waiting_.push_back(std::move(request));
        forward_waiting();
    }
}

// Where no process of the domain can have the SRQ, any holder will do to refuse the request.
ClientId XrcTarget::executor_of(const Header& request) const {
    const Process* owner = shared_.process_table.owner_of(Qpn(request.srqn).block());
    return owner != nullptr && shared_.domains.is_open(owner->id, domain_)
               ? owner->id
               : holders_.begin()->first;
}

void XrcTarget::forward_waiting() {
    while (!awaits_executor_ && !waiting_.empty() && outstanding_ < most_outstanding_requests) {
        const Process& next = shared_.process_table.process(executor_of(waiting_.front().header));
        if (outstanding_ > 0 && next.id != executor_) {
            return;
        }
        event::Datagram request = take_waiting();
        if (next.events->should_drop_packets()) {
            shared_.counters.add(Counter::drop_link_full, request.header.packets);
            continue;
        }
        executor_ = next.id;
        stand_ins_.insert(next.id);
        const auto sequencing = outstanding_++ == 0 ? std::optional(sequencing_) : std::nullopt;
        if (sequencing) {
            ++turn_;
            save();
            shared_.journal.commit();
        }
        next.tell(event::TargetRequest{domain_, connection_, attributes_, route_, sequencing,
                                       std::move(request), turn_});
    }
}

event::Datagram XrcTarget::take_waiting() {
    event::Datagram request = std::move(waiting_.front());
    waiting_.pop_front();
    shared_.waiting_bytes -= footprint(request);
    return request;
}

void XrcTarget::learn(ClientId from, const request::TargetProgress& progress) {
    if (progress.connection != connection_ || outstanding_ == 0 || from != executor_) {
        return;
    }
    if (!progress.sequencing) {
        enter(IBV_QPS_ERR);
        return;
    }
    sequencing_ = *progress.sequencing;
    if (--outstanding_ == 0) {
        save();
    }
    forward_waiting();
}

void XrcTarget::learn(const request::TargetRaised& raised) {
    if (!is_connected() || raised.connection != connection_) {
        return;
    }
    if (raised.type != IBV_EVENT_COMM_EST) {
        fail_with(raised.type);
    } else if (attributes_.qp_state == IBV_QPS_RTR && !std::exchange(established_, true)) {
        save();
        raise(raised.type);
    }
}

}  // namespace urxe::broker
