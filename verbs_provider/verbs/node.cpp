#include "verbs_provider/verbs/node.h"

#include "verbs_provider/trace/traced.h"
#include "verbs_provider/verbs/boundary.h"
#include "verbs_provider/verbs/event_queue.h"
#include "verbs_provider/verbs/gid_query.h"

#include <sys/mman.h>

#include <cstring>

namespace urxe::provider {
namespace {

struct CreateChannel {
    ib_uverbs_cmd_hdr header;
    ib_uverbs_create_comp_channel request;
};

}  // namespace

std::shared_ptr<VerbsNode> VerbsNode::behind(int fd) {
    return std::dynamic_pointer_cast<VerbsNode>(find_node_file(fd));
}

void VerbsNode::forget(const ibv_context& context) {
    if (const auto node = behind(context.cmd_fd); node && node->context_ == &context) {
        node->context_ = nullptr;
    }
}

Status VerbsNode::write(int /*fd*/, std::span<const std::byte> bytes) {
    CreateChannel command{};
    if (bytes.size() == sizeof command) {
        std::memcpy(&command, bytes.data(), sizeof command);
    }
    if (command.header.command != IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL ||
        command.request.response == 0) {
        return fail(EOPNOTSUPP, "the node takes only CREATE_COMP_CHANNEL");
    }
    const CancellationDeferred deferred;
    const auto channel = EventQueue::open(sizeof(ib_uverbs_comp_event_desc));
    trace::note_call("ibv_create_comp_channel", channel, [&] {
        return channel ? trace::Fields{trace::field("channel", channel->fd)} : trace::Fields();
    });
    if (!channel) {
        refuse("ibv_create_comp_channel", VerbKind::control, channel.error());
        return Failure(channel.error());
    }
    reinterpret_cast<ib_uverbs_create_comp_channel_resp*>(command.request.response)->fd =
        channel->fd;
    return {};
}

Status VerbsNode::ioctl(unsigned long request, void* argument) {
    if (request != RDMA_VERBS_IOCTL || argument == nullptr) {
        return NodeFile::ioctl(request, argument);
    }
    const CancellationDeferred deferred;
    return answer_gid_query(context_, *static_cast<ib_uverbs_ioctl_hdr*>(argument));
}

// Any file will do behind it: the shim sees all that is done to the descriptor.
Result<OpenNode> open_verbs_node(const Options& device) {
    Fd descriptor(::memfd_create("urxe-uverbs", MFD_CLOEXEC));
    if (!descriptor) {
        return fail_errno("create a descriptor for the device node");
    }
    return OpenNode{std::move(descriptor), std::make_shared<VerbsNode>(device)};
}

}  // namespace urxe::provider
