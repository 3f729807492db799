#include "tools/broker/shared_xrc.h"

#include "net/control/relay.h"

namespace urxe::broker {

Status SharedXrc::restore() {
    URXE_TRY(domains_.restore());
    for (const std::uint64_t key : shared_.journal.keys(Table::xrc_targets)) {
        const Qpn number(static_cast<std::uint32_t>(key));
        if (number.block() != broker_block || number <= gsi_qpn) {
            return Journal::damaged();
        }
        URXE_TRY(targets_.try_emplace(number, shared_, DomainId{}, number).first->second.restore());
        numbers_tried_ = number.value();
    }
    return {};
}

void SharedXrc::resume_after(ClientId process) {
    for (auto& [number, target] : targets_) {
        target.resume_after(process);
    }
}

// The numbers rotate, so that a stale packet finds nothing.
Result<Qpn> SharedXrc::create(DomainId domain) {
    constexpr std::uint32_t first = gsi_qpn.value() + 1;
    constexpr std::uint32_t count = (1U << block_shift) - first;
    if (targets_.size() == count) {
        return fail(ENOMEM, "the XRC domains of files have {} target QPs, which is the limit",
                    count);
    }
    for (;;) {
        const Qpn number(first + (numbers_tried_++ % count));
        if (targets_.try_emplace(number, shared_, domain, number).second) {
            return number;
        }
    }
}

Result<Qpn> SharedXrc::hold(ClientId process, const request::HoldTarget& request) {
    if (!domains_.is_open(process, request.domain)) {
        return fail(EINVAL, "the XRC domain is not open");
    }
    Result<Qpn> number = request.target ? *request.target : create(request.domain);
    URXE_TRY(number);
    XrcTarget* target = find(*number);
    if (target == nullptr || target->domain() != request.domain) {
        return fail(EINVAL, "the XRC domain has no QP {}", *number);
    }
    target->hold({process, request.placeholder});
    return number;
}

void SharedXrc::release(ClientId process, const request::ReleaseTarget& request) {
    if (XrcTarget* target = find(request.target)) {
        target->release({process, request.placeholder});
        if (!target->is_held()) {
            targets_.erase(request.target);
        }
    }
}

void SharedXrc::forget(ClientId process) {
    domains_.close_all(process);
    for (auto& [number, target] : targets_) {
        target.forget(process);
    }
    std::erase_if(targets_, [](const auto& entry) { return !entry.second.is_held(); });
}

XrcTarget* SharedXrc::find(Qpn number) {
    const auto entry = targets_.find(number);
    return entry == targets_.end() ? nullptr : &entry->second;
}

Result<XrcTarget*> SharedXrc::find_held(ClientId process, Qpn number) {
    XrcTarget* target = find(number);
    if (target == nullptr || !target->is_held_by(process)) {
        return fail(EINVAL, "this process has not opened QP {}", number);
    }
    return target;
}

QpReport SharedXrc::report(Qpn number) {
    const XrcTarget* target = find(number);
    return target != nullptr ? target->report() : QpReport{.number = number};
}

void SharedXrc::receive(const Route& route, const Burst& burst) {
    XrcTarget* target = find(burst.header.destination);
    if (target == nullptr) {
        shared_.counters.add(Counter::drop_no_peer, burst.header.packets);
    } else if (!is_relayable(burst)) {
        shared_.counters.add(Counter::drop_wrong_service, burst.header.packets);
    } else {
        cut_for_relay(burst, [&](const Burst& part) {
            target->receive(event::Datagram::copy_of(route, part));
        });
    }
}

}  // namespace urxe::broker
