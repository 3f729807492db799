// The calls that libibverbs and librdmacm make on descriptors, and not through the provider.
#include "verbs_provider/preload/backend.h"
#include "verbs_provider/trace/cm_calls.h"
#include "verbs_provider/trace/recorder.h"
#include "verbs_provider/trace/show.h"
#include "verbs_provider/trace/trace.h"
#include "verbs_provider/verbs/event_queue.h"
#include "verbs_provider/verbs/node.h"

#include <fcntl.h>
#include <poll.h>

#include <atomic>
#include <chrono>
#include <optional>
#include <string_view>

namespace urxe::provider::trace {
namespace {

// Set before the shim can call.
std::atomic<const preload::Backend*> own_backend;

// So that the trace of a program that hangs ends with what it waits for.
void note_if_waiting(std::string_view verb, std::string_view source, int fd) {
    quietly([&] {
        if (pollfd input{fd, POLLIN, 0};
            (::fcntl(fd, F_GETFL) & O_NONBLOCK) == 0 && ::poll(&input, 1, 0) == 0) {
            Turn().write({verb, {field(source, fd)}, "? (waiting)"});
        }
    });
}

// `describe` is told whether the call has succeeded.
void record_result(Time began, int fd, ssize_t result, const auto& describe) {
    const int error = result < 0 ? errno : 0;
    const auto described = [&] {
        Call call = describe(error == 0);
        call.result = status_text(error);
        call.began = began;
        return call;
    };
    if (error == EAGAIN) {
        record_empty(fd, described);
    } else {
        quietly([&] { Turn().write(described()); });
    }
}

Field element_field(const EventQueue::Record& event) {
    const auto* element = reinterpret_cast<const void*>(event.element);
    switch (event.event_type) {
        case IBV_EVENT_CQ_ERR: return field("cq", static_cast<const ibv_cq*>(element));
        case IBV_EVENT_SRQ_ERR:
        case IBV_EVENT_SRQ_LIMIT_REACHED: return field("srq", static_cast<const ibv_srq*>(element));
        case IBV_EVENT_QP_FATAL:
        case IBV_EVENT_QP_REQ_ERR:
        case IBV_EVENT_QP_ACCESS_ERR:
        case IBV_EVENT_COMM_EST:
        case IBV_EVENT_SQ_DRAINED:
        case IBV_EVENT_QP_LAST_WQE_REACHED: return field("qp", static_cast<const ibv_qp*>(element));
        default: return field("port_num", event.element);
    }
}

bool is_completion_channel(const EventQueue& queue) {
    return queue.record_size() == sizeof(ib_uverbs_comp_event_desc);
}

// An event's object cannot be destroyed before the program has acknowledged the event.
ssize_t traced_read(int fd, void* buffer, std::size_t size) {
    bool is_ours = false;
    bool is_channel = false;
    quietly([&] {
        const auto queue = EventQueue::behind(fd);
        is_ours = queue != nullptr;
        is_channel = is_ours && is_completion_channel(*queue);
    });
    if (!is_ours) {
        return own_backend.load()->read(fd, buffer, size);
    }
    const std::string_view verb = is_channel ? "ibv_get_cq_event" : "ibv_get_async_event";
    const std::string_view source = is_channel ? "channel" : "async_fd";
    const Time began = std::chrono::steady_clock::now();
    note_if_waiting(verb, source, fd);
    const ssize_t result = own_backend.load()->read(fd, buffer, size);
    record_result(began, fd, result, [&](bool has_succeeded) {
        Call call = {verb, {field(source, fd)}};
        if (has_succeeded) {
            // A completion event is the first field, and its element is a CQ as for type 0.
            const auto event = cm::from_bytes<EventQueue::Record>(
                {static_cast<const std::byte*>(buffer), static_cast<std::size_t>(result)});
            if (!is_channel) {
                call.arguments.push_back(
                    field("event_type", name_of(static_cast<ibv_event_type>(event.event_type))));
            }
            call.arguments.push_back(element_field(event));
        }
        return call;
    });
    return result;
}

bool concerns_peer(const cm::Command& command) {
    return command.number == RDMA_USER_CM_CMD_LISTEN ||
           command.number == RDMA_USER_CM_CMD_CONNECT ||
           command.number == RDMA_USER_CM_CMD_ACCEPT || command.number == RDMA_USER_CM_CMD_REJECT ||
           command.number == RDMA_USER_CM_CMD_DISCONNECT;
}

// The verbs node takes only the command that makes a completion channel, which it records itself.
ssize_t traced_write(int fd, const void* bytes, std::size_t size) {
    const auto write = [&] { return own_backend.load()->write(fd, bytes, size); };
    std::optional<cm::Command> command;
    quietly([&] {
        const auto parsed = cm::Command::parse({static_cast<const std::byte*>(bytes), size});
        if (parsed && !VerbsNode::behind(fd)) {
            command = *parsed;
        }
    });
    if (!command) {
        return write();
    }
    const Time began = std::chrono::steady_clock::now();
    if (concerns_peer(*command)) {
        return in_turn(write, [&](Turn& turn, ssize_t result) {
            const int error = result < 0 ? errno : 0;
            Call call = describe_cm_call(fd, *command, error == 0);
            call.result = status_text(error);
            call.began = began;
            turn.write(call);
        });
    }
    if (command->number == RDMA_USER_CM_CMD_GET_EVENT) {
        note_if_waiting("rdma_get_cm_event", "channel", fd);
    }
    const ssize_t result = write();
    record_result(began, fd, result, [&](bool has_succeeded) {
        return describe_cm_call(fd, *command, has_succeeded);
    });
    return result;
}

int traced_open(const char* node, int flags) {
    Call call = {.name = "rdma_create_event_channel"};
    const int fd = own_backend.load()->open(node, flags);
    if (const int error = errno; std::string_view(node).ends_with("rdma_cm")) {
        quietly([&] {
            call.result = fd < 0 ? failure_text(error) : std::to_string(fd);
            Turn().write(call);
        });
    }
    return fd;
}

// ibv_close_device closes the other descriptors.
void traced_close(int fd) {
    quietly([&] {
        const auto file = find_node_file(fd);
        if (const auto* queue = dynamic_cast<const EventQueue*>(file.get())) {
            if (is_completion_channel(*queue)) {
                Turn().write({"ibv_destroy_comp_channel", {field("channel", fd)}, "0"});
            }
        } else if (file && !VerbsNode::behind(fd)) {
            Turn().write({"rdma_destroy_event_channel", {field("channel", fd)}});
        }
    });
    own_backend.load()->close(fd);
}

}  // namespace

const preload::Backend& traced(const preload::Backend& backend) {
    static const preload::Backend with_trace = [&] {
        own_backend = &backend;
        preload::Backend changed = backend;
        changed.open = traced_open;
        changed.write = traced_write;
        changed.read = traced_read;
        changed.close = traced_close;
        return changed;
    }();
    return with_trace;
}

}  // namespace urxe::provider::trace
