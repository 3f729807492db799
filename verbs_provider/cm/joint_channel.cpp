#include "verbs_provider/cm/joint_channel.h"

#include "net/control/cm/socket_address.h"
#include "net/os/cancellation.h"
#include "verbs_provider/cm/command_fields.h"
#include "verbs_provider/cm/joint_descriptor.h"
#include "verbs_provider/cm/placement.h"

#include <fcntl.h>

#include <array>

namespace urxe::provider {
namespace {

// Marks the handles that only the kernel has: its connection requests and its memberships.
constexpr std::uint32_t kernel_mark = 1U << 31;

template <class T>
void edit_response(const cm::Command& command, auto edit) {
    const MutableBytes response = response_of(command).value_or(MutableBytes());
    auto value = cm::from_bytes<T>(response);
    edit(value);
    store(response, cm::bytes_of(value));
}

// Adds the events of the kernel's half to the count in a response, or puts them in its place.
Status count_events(const cm::Command& command, bool alone, const Result<std::uint32_t>& events) {
    return events.map([&](std::uint32_t count) {
        edit_response<std::uint32_t>(command,
                                     [&](auto& sum) { sum = alone ? count : sum + count; });
    });
}

// The local address that a BIND_IP or a RESOLVE_IP comes to.
cm::SocketAddress source_of(const cm::Command& command) {
    const auto [source, peer] = Placement::of(command).value_or(Placement{});
    if (!peer || !source.is_wildcard()) {
        return source;
    }
    return cm::SocketAddress::of(cm::routed_source(peer->ip, peer->scope).value_or(Gid{}), 0,
                                 peer->scope);
}

}  // namespace

Result<OpenNode> JointChannel::join(EventChannel::Opened own, KernelChannel kernel) {
    Result<Fd> both = join_descriptors(std::array{own.descriptor.get(), kernel.descriptor()});
    URXE_TRY(both);
    ::fcntl(own.descriptor.get(), F_SETFL, O_NONBLOCK);
    return OpenNode{std::move(*both),
                    std::make_shared<JointChannel>(std::move(own), std::move(kernel))};
}

Status JointChannel::write(int fd, Bytes written) {
    const auto command = cm::Command::parse(written);
    if (!command || own_.channel->is_inherited()) {
        return run_own(written);
    }
    return command->number == RDMA_USER_CM_CMD_GET_EVENT ? get_event(fd, *command) : run(*command);
}

Status JointChannel::run(const cm::Command& command) {
    const CancellationDeferred deferred;
    if (command.number == RDMA_USER_CM_CMD_CREATE_ID) {
        return create_id(command);
    }
    const std::uint32_t handle = handle_of(command);
    if (command.number == RDMA_USER_CM_CMD_MIGRATE_ID) {
        return migrate(command, handle);
    }
    if ((handle & kernel_mark) != 0) {
        return run_in_kernel(command, handle & ~kernel_mark);
    }
    const auto twin = find_twin(handle);
    return twin && command.number != RDMA_USER_CM_CMD_LEAVE_MCAST
               ? run_twins(command, handle, *twin)
               : run_own(command.written);
}

Status JointChannel::run_in_kernel(const cm::Command& command, std::uint32_t handle) {
    URXE_TRY(kernel_.write(command, handle));
    if (command.number == RDMA_USER_CM_CMD_JOIN_IP_MCAST) {
        edit_response<std::uint32_t>(command, [](auto& membership) { membership |= kernel_mark; });
    }
    return {};
}

Status JointChannel::run_twins(const cm::Command& command, std::uint32_t handle, Twin twin) {
    if (command.number == RDMA_USER_CM_CMD_DESTROY_ID) {
        set_twin(handle, std::nullopt);
        URXE_TRY(run_own(command.written));
        return count_events(command, twin.alone, kernel_.destroy_id(twin.handle));
    }
    if (twin.alone) {
        return run_in_kernel(command, twin.handle);
    }
    switch (command.number) {
        case RDMA_USER_CM_CMD_BIND_IP:
        case RDMA_USER_CM_CMD_RESOLVE_IP: return place(command, handle, twin);
        case RDMA_USER_CM_CMD_SET_OPTION:
        case RDMA_USER_CM_CMD_LISTEN:
            URXE_TRY(run_own(command.written));
            std::ignore = kernel_.write(command, twin.handle);
            return {};
        default: return run_own(command.written);
    }
}

Status JointChannel::create_id(const cm::Command& command) {
    URXE_TRY(run_own(command.written));
    if (const auto twin = kernel_.create_id(command.as<rdma_ucm_create_id>())) {
        edit_response<std::uint32_t>(command, [&](auto handle) { set_twin(handle, Twin{*twin}); });
    }
    return {};
}

Status JointChannel::migrate(const cm::Command& command, std::uint32_t handle) {
    const auto former_fd = static_cast<int>(command.as<rdma_ucm_migrate_id>().fd);
    const auto former = std::dynamic_pointer_cast<JointChannel>(find_node_file(former_fd));
    if (!former) {
        return EventChannel::explained(
            fail(EINVAL, "descriptor {} is not an event channel", former_fd));
    }
    if ((handle & kernel_mark) != 0) {
        return count_events(command, true,
                            kernel_.take_over(former->kernel_, handle & ~kernel_mark));
    }
    URXE_TRY(EventChannel::explained(own_.channel->take_over(*former->own_.channel, command)));
    const auto twin = former->find_twin(handle);
    if (!twin) {
        return {};
    }
    former->set_twin(handle, std::nullopt);
    set_twin(handle, twin);
    return count_events(command, twin->alone, kernel_.take_over(former->kernel_, twin->handle));
}

Status JointChannel::place(const cm::Command& command, std::uint32_t handle, Twin twin) {
    const cm::SocketAddress source = source_of(command);
    if (kernel_.has_address(source)) {
        // First, since another thread may get the event and query the ID before the write returns.
        set_twin(handle, Twin{twin.handle, true});
        Status placed = kernel_.write(command, twin.handle);
        if (!placed) {
            set_twin(handle, twin);
        }
        return placed;
    }
    URXE_TRY(run_own(command.written));
    if (command.number == RDMA_USER_CM_CMD_BIND_IP && source.is_wildcard()) {
        // On the port that urxe has chosen, if the program left that open.
        rdma_ucm_query_route_resp route{};
        const rdma_ucm_query query{.response = address_of(route), .id = handle};
        URXE_TRY(run_own(
            cm::bytes_of(EncodedCommand(RDMA_USER_CM_CMD_QUERY_ROUTE, query, sizeof route))));
        const rdma_ucm_bind_ip bind{.addr = route.src_addr, .id = twin.handle};
        if (kernel_.write(cm::bytes_of(EncodedCommand(RDMA_USER_CM_CMD_BIND_IP, bind)))) {
            return {};
        }
    }
    set_twin(handle, std::nullopt);
    std::ignore = kernel_.destroy_id(twin.handle);
    return {};
}

Status JointChannel::get_event(int fd, const cm::Command& command) {
    while (true) {
        Status status = take_event(command);
        if (status || status.error().code != EAGAIN || (::fcntl(fd, F_GETFL) & O_NONBLOCK) != 0) {
            return status;
        }
        URXE_TRY(wait_on_joint_descriptor(fd));
    }
}

// librdmacm reads an event's handle only in a connection request.
Status JointChannel::take_event(const cm::Command& command) {
    const CancellationDeferred deferred;
    if (kernel_.write(command.written)) {
        edit_response<cm::EventRecord>(command, [](auto& record) { record.id |= kernel_mark; });
        return {};
    }
    for (bool wanted = false; !wanted;) {
        URXE_TRY(run_own(command.written));
        edit_response<cm::EventRecord>(command, [&](const auto& record) {
            wanted = !cm::is(record, cm::EventType::device_removal) ||
                     !find_twin(record.id).value_or(Twin{}).alone;
        });
    }
    return {};
}

std::optional<JointChannel::Twin> JointChannel::find_twin(std::uint32_t handle) {
    const std::scoped_lock lock(mutex_);
    const auto found = twins_.find(handle);
    return found == twins_.end() ? std::nullopt : std::optional(found->second);
}

void JointChannel::set_twin(std::uint32_t handle, std::optional<Twin> twin) {
    const std::scoped_lock lock(mutex_);
    if (twin) {
        twins_[handle] = *twin;
    } else {
        twins_.erase(handle);
    }
}

}  // namespace urxe::provider
