// Which devices an event channel's command goes to.
#include "verbs_provider/cm/command_fields.h"
#include "verbs_provider/cm/event_channel.h"
#include "verbs_provider/cm/placement.h"

#include <bit>
#include <vector>

namespace urxe::provider {
namespace {

std::size_t first_of(DeviceSet devices) {
    return std::countr_zero(devices.to_ulong());
}

std::vector<std::size_t> members_of(DeviceSet devices) {
    std::vector<std::size_t> members;
    while (devices.any()) {
        devices.reset(members.emplace_back(first_of(devices)));
    }
    return members;
}

}  // namespace

auto EventChannel::route(const cm::Request& request, const cm::Command& command)
    -> Result<Outcome> {
    if (command.number == RDMA_USER_CM_CMD_GET_EVENT) {
        return next_event(request, command);
    }
    if (command.number == RDMA_USER_CM_CMD_CREATE_ID) {
        return run_on_each((1UL << devices_.size()) - 1, request, command);
    }
    const bool migrates = command.number == RDMA_USER_CM_CMD_MIGRATE_ID;
    HandleTable::Entry* entry =
        handles_.find(migrates ? request.former_channel : id_, handle_of(command));
    if (entry == nullptr) {
        return run_on(0, request, command);  // whose broker says what is wrong
    }
    if (command.number == RDMA_USER_CM_CMD_DESTROY_ID ||
        command.number == RDMA_USER_CM_CMD_LEAVE_MCAST) {
        return destroy_everywhere(entry->devices, request, command);
    }
    if (entry->devices.none()) {
        return fail(ENODEV, "the device was removed");
    }
    return entry->devices.count() == 1 ? run_on(first_of(entry->devices), request, command)
                                       : route_unplaced(entry->devices, request, command);
}

auto EventChannel::run_on(std::size_t device, const cm::Request& request,
                          const cm::Command& command) -> Result<Outcome> {
    return devices_[device].run(request, command).map([&](cm::Reply&& reply) {
        return Outcome{std::move(reply), DeviceSet().set(device)};
    });
}

// It fails only if it does on all.
auto EventChannel::run_on_each(DeviceSet devices, const cm::Request& request,
                               const cm::Command& command) -> Result<Outcome> {
    Result<Outcome> all = Failure(Error{.code = ENODEV});
    for (const std::size_t device : members_of(devices)) {
        if (Result<Outcome> one = run_on(device, request, command); !all) {
            all = std::move(one);
        } else if (one) {
            all->devices.set(device);
        }
    }
    return all;
}

// For a command that the program did not give.
Result<cm::Reply> EventChannel::run_own(std::size_t device, Bytes written, cm::Request request) {
    request.channel = id_;
    request.command.assign(written.begin(), written.end());
    return cm::Command::parse(written).and_then(
        [&](const cm::Command& command) { return devices_[device].run(request, command); });
}

auto EventChannel::next_event(const cm::Request& request, const cm::Command& command)
    -> Result<Outcome> {
    for (std::size_t asked = 1;; ++asked) {
        Result<Outcome> event = run_on(next_asked_++ % devices_.size(), request, command);
        if (event || event.error().code != EAGAIN || asked == devices_.size()) {
            return event;
        }
    }
}

// A device that is gone has nothing to destroy.
auto EventChannel::destroy_everywhere(DeviceSet& devices, const cm::Request& request,
                                      const cm::Command& command) -> Result<Outcome> {
    Outcome last;
    for (const std::size_t device : members_of(devices)) {
        if (Result<Outcome> one = run_on(device, request, command); one) {
            last = std::move(*one);
            devices.reset(device);
        } else if (devices[device]) {
            return one;
        }
    }
    for (DeviceChannel& device : devices_) {
        device.withdraw_removal(handle_of(command));
    }
    return last;
}

auto EventChannel::route_unplaced(DeviceSet& devices, const cm::Request& request,
                                  const cm::Command& command) -> Result<Outcome> {
    const std::uint32_t handle = handle_of(command);
    switch (command.number) {
        case RDMA_USER_CM_CMD_LISTEN:
            // Each device would choose another port for an ID that is not bound yet.
            std::ignore = bind_everywhere(devices, handle, cm::SocketAddress::wildcard(AF_INET));
            [[fallthrough]];
        case RDMA_USER_CM_CMD_SET_OPTION:
        case RDMA_USER_CM_CMD_MIGRATE_ID: return run_on_each(devices, request, command);
        default: break;
    }
    const std::optional<Placement> placement = Placement::of(command);
    if (!placement) {
        return run_on(first_of(devices), request, command);
    }
    const cm::SocketAddress& source = placement->source;
    if (!placement->destination && source.is_wildcard()) {
        return bind_everywhere(devices, handle, source).map([] { return Outcome{}; });
    }
    const std::vector<std::size_t> members = members_of(devices);
    std::vector<Port> ports;
    ports.reserve(members.size());
    for (const std::size_t device : members) {
        ports.push_back(devices_[device].port());
    }
    const std::size_t chosen = members[placement->choose(ports)];
    Result<Outcome> placed = run_on(chosen, request, command);
    URXE_TRY(placed);
    const EncodedCommand destroy(RDMA_USER_CM_CMD_DESTROY_ID, rdma_ucm_destroy_id{.id = handle});
    devices = placed->devices;
    for (const std::size_t device : members) {
        if (device != chosen) {
            std::ignore = run_own(device, cm::bytes_of(destroy));
        }
    }
    return placed;
}

// On all or on none. If the program leaves the port open, the first device chooses it, and again
// while another has it taken.
Status EventChannel::bind_everywhere(DeviceSet devices, std::uint32_t handle,
                                     cm::SocketAddress address) {
    const auto bind_on = [&](std::size_t device, const cm::Request& request = {}) {
        const rdma_ucm_bind_ip body{.addr = address.to_sockaddr(), .id = handle};
        return run_own(device, cm::bytes_of(EncodedCommand(RDMA_USER_CM_CMD_BIND_IP, body)),
                       request);
    };
    const EncodedCommand query(RDMA_USER_CM_CMD_QUERY_ROUTE, rdma_ucm_query{.id = handle},
                               sizeof(rdma_ucm_query_route_resp));
    const std::uint16_t wanted = address.port;
    const std::vector<std::size_t> members = members_of(devices);
    for (int attempts_left = wanted == 0 ? 16 : 1;;) {
        address.port = wanted;
        URXE_TRY(bind_on(members.front()));
        Result<cm::Reply> last = run_own(members.front(), cm::bytes_of(query));
        URXE_TRY(last);
        address.port =
            ntohs(cm::from_bytes<rdma_ucm_query_route_resp>(last->response).src_addr.sin6_port);
        std::size_t bound = 1;
        while (bound < members.size() && (last = bind_on(members[bound]))) {
            ++bound;
        }
        if (last) {
            return {};
        }
        while (bound > 0) {
            std::ignore = bind_on(members[--bound], {.unbinds = true});
        }
        if (--attempts_left == 0) {
            return Failure(last.error());
        }
    }
}

}  // namespace urxe::provider
