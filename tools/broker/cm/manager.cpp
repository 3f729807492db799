#include "tools/broker/cm/manager.h"

#include "rxe/cm/codec.h"
#include "tools/broker/cm/id.h"

namespace urxe::cm {
namespace {

// The QP type at the passive end.
ibv_qp_type passive_type(Transport transport) {
    switch (transport) {
        case Transport::uc: return IBV_QPT_UC;
        case Transport::xrc: return IBV_QPT_XRC_RECV;
        default: return IBV_QPT_RC;
    }
}

}  // namespace

Manager::Manager(Adapter& adapter, Counters& counters, std::uint32_t seed)
    : adapter_(&adapter),
      counters_(&counters),
      random_(seed),
      agent_(adapter.guid(), static_cast<std::uint32_t>(random_()), counters),
      ports_(static_cast<std::uint32_t>(random_())) {}

void Manager::receive(const Route& route, Bytes mad) {
    if (const auto decoded = decode(mad); decoded && adapter_->port().index_of(route.destination)) {
        agent_.receive(route, *decoded, adapter_->now());
    } else {
        counters_->add(Counter::drop_malformed);
    }
}

void Manager::advance() {
    agent_.expire(adapter_->now());
    while (const auto event = agent_.next_event()) {
        dispatch(*event);
    }
    while (const auto datagram = agent_.next_datagram()) {
        adapter_->send(datagram->route, encode(datagram->mad));
    }
}

std::optional<std::uint32_t> Manager::sender_of(Bytes mad) const {
    const auto local_id = [](const auto& message) {
        if constexpr (requires { message.local_id; }) {
            return message.local_id;
        } else {
            return CommId{};
        }
    };
    const std::optional<Mad> decoded = decode(mad);
    const auto id = decoded ? ids_.find(std::visit(local_id, decoded->message)) : ids_.end();
    if (id == ids_.end() || id->second->channel() == nullptr) {
        return std::nullopt;
    }
    return id->second->channel()->name().process;
}

void Manager::release(CommId connection) {
    ids_.erase(connection);
    agent_.release(connection, adapter_->now());
}

void Manager::dispatch(const Event& event) {
    if (const auto* req = std::get_if<Req>(&event.what)) {
        admit(event, *req);
    } else if (const auto* sidr = std::get_if<SidrReq>(&event.what)) {
        admit(event, *sidr);
    } else if (const auto id = ids_.find(event.id); id != ids_.end()) {
        id->second->receive(event);
    }
}

void Manager::admit(const Event& event, const Req& req) {
    const auto [listener, header] = match(event.route, req.service_id, req.private_data);
    const std::uint32_t mtu = adapter_->port().mtu;
    if (listener == nullptr) {
        if (awaits_listener(req.service_id)) {
            agent_.postpone(event.id);
        } else {
            std::ignore = agent_.reject(event.id, {.reason = RejectReason::invalid_service_id});
        }
    } else if (listener->endpoint().qp_type != passive_type(req.transport)) {
        std::ignore = agent_.reject(event.id, {.reason = RejectReason::invalid_transport});
    } else if (mtu_bytes(req.mtu) > mtu) {
        listener->channel()->remark(fmt::format(
            "rejected a connection from {}: its path MTU is {}, and this end's only {}; give both "
            "interfaces the same MTU",
            event.route.destination, mtu_bytes(req.mtu), mtu));
        std::ignore = agent_.reject(event.id, {.reason = RejectReason::invalid_mtu,
                                               .info_length = 1,
                                               .info = std::uint64_t{mtu_code(mtu)} << 60});
    } else if (listener->is_backlog_full()) {
        agent_.postpone(event.id);
    } else {
        listener->admit(event, header, req);
    }
}

void Manager::admit(const Event& event, const SidrReq& req) {
    const auto [listener, header] = match(event.route, req.service_id, req.private_data);
    const bool is_served = listener != nullptr && listener->endpoint().qp_type == IBV_QPT_UD;
    if (is_served ? listener->is_backlog_full() : awaits_listener(req.service_id)) {
        agent_.postpone(event.id);
    } else if (is_served) {
        listener->admit(event, header, req);
    } else {
        std::ignore = agent_.answer(event.id, {.status = SidrStatus::unsupported});
    }
}

bool Manager::awaits_listener(std::uint64_t service_id) const {
    const auto service = ServicePort::from_id(service_id);
    return service && ports_.awaits_listener(*service, adapter_->now());
}

Manager::Match Manager::match(const Route& back, std::uint64_t service_id,
                              Bytes private_data) const {
    const auto service = ServicePort::from_id(service_id);
    const auto header = IpHeader::read(private_data);
    if (!service || !header) {
        return {};
    }
    // Only this device's own requests may name other addresses than their packets do. So no other
    // host can reach a listener on a loopback address, or pose as one.
    const bool as_sent = header->destination == back.source && header->source == back.destination;
    if (!as_sent && !adapter_->port().index_of(back.destination)) {
        return {};
    }
    return {ports_.listener(*service, header->destination), *header};
}

}  // namespace urxe::cm
