#include "tools/broker/cm/port_table.h"

namespace urxe::cm {
namespace {

// Linux's default ip_local_port_range.
constexpr std::uint32_t first_ephemeral = 32768;
constexpr std::uint32_t ephemeral_count = 61000 - first_ephemeral;

ServicePort key_of(const Binding& binding) {
    return {binding.space, binding.address.port};
}

bool covers(const Binding& binding, const Gid& ip) {
    const SocketAddress& address = binding.address;
    if (!address.is_wildcard()) {
        return address.ip == ip;
    }
    return address.ip.is_ipv4() ? ip.is_ipv4() : !(ip.is_ipv4() && binding.family_only);
}

}  // namespace

Status PortTable::bind(Binding& binding) {
    if (binding.address.port == 0) {
        auto port = free_port(binding.space);
        URXE_TRY(port);
        binding.address.port = *port;
    }
    URXE_TRY(check_free(binding, binding.reuse));
    bindings_.emplace(key_of(binding), &binding);
    return {};
}

Status PortTable::listen(Binding& binding) {
    URXE_TRY(check_free(binding, false));
    binding.listening = true;
    return {};
}

void PortTable::restore(const Binding& binding) {
    bindings_.emplace(key_of(binding), &binding);
}

void PortTable::unbind(const Binding& binding) {
    for (auto [entry, end] = bindings_.equal_range(key_of(binding)); entry != end; ++entry) {
        if (entry->second == &binding) {
            bindings_.erase(entry);
            return;
        }
    }
}

Id* PortTable::listener(ServicePort service, const Gid& destination) const {
    for (auto [entry, end] = bindings_.equal_range(service); entry != end; ++entry) {
        if (entry->second->listening && covers(*entry->second, destination)) {
            return entry->second->owner;
        }
    }
    return nullptr;
}

bool PortTable::awaits_listener(ServicePort service, Time now) const {
    const auto [first, end] = bindings_.equal_range(service);
    return std::any_of(first, end, [&](const auto& entry) {
        return !entry.second->listening && now < entry.second->may_listen_until;
    });
}

Status PortTable::check_free(const Binding& binding, bool may_share) const {
    for (auto [entry, end] = bindings_.equal_range(key_of(binding)); entry != end; ++entry) {
        const Binding& other = *entry->second;
        if (&other == &binding || (may_share && other.reuse && !other.listening)) {
            continue;
        }
        if (covers(other, binding.address.ip) || covers(binding, other.address.ip)) {
            return fail(EADDRINUSE, "{} is in use: another ID of this device {} {}",
                        binding.address.to_string(), other.listening ? "listens on" : "is bound to",
                        other.address.to_string());
        }
    }
    return {};
}

Result<std::uint16_t> PortTable::free_port(std::uint16_t space) {
    for (std::uint32_t tried = 0; tried < ephemeral_count; ++tried) {
        const auto port =
            static_cast<std::uint16_t>(first_ephemeral + next_ephemeral_++ % ephemeral_count);
        if (!bindings_.contains({space, port})) {
            return port;
        }
    }
    return fail(EADDRNOTAVAIL, "all {} ephemeral ports are in use", ephemeral_count);
}

}  // namespace urxe::cm
