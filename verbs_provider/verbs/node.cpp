// /dev/infiniband/uverbsN. Of its commands, libibverbs sends just one without asking the provider.
#include "verbs_provider/backend/node_file.h"
#include "verbs_provider/verbs/boundary.h"
#include "verbs_provider/verbs/event_queue.h"

#include <sys/mman.h>

#include <cstring>

namespace urxe::provider {
namespace {

struct CreateChannel {
    ib_uverbs_cmd_hdr header;
    ib_uverbs_create_comp_channel request;
};

class VerbsNode final : public NodeFile {
public:
    Status write(int /*fd*/, std::span<const std::byte> bytes) override {
        CreateChannel command{};
        if (bytes.size() == sizeof command) {
            std::memcpy(&command, bytes.data(), sizeof command);
        }
        if (command.header.command != IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL ||
            command.request.response == 0) {
            return fail(EOPNOTSUPP, "the node takes only CREATE_COMP_CHANNEL");
        }
        const CancellationDeferred deferred;
        auto socket = create_event_socket();
        if (!socket) {
            refuse("ibv_create_comp_channel", Pace::control, socket.error());
            return Failure(socket.error());
        }
        reinterpret_cast<ib_uverbs_create_comp_channel_resp*>(command.request.response)->fd =
            socket->release();
        return {};
    }
};

}  // namespace

// Any file will do that answers an ioctl with ENOTTY, which sends libibverbs to write and sysfs.
Result<OpenNode> open_verbs_node() {
    Fd descriptor(::memfd_create("urxe-uverbs", MFD_CLOEXEC));
    if (!descriptor) {
        return fail_errno("create a descriptor for the device node");
    }
    return OpenNode{std::move(descriptor), std::make_shared<VerbsNode>()};
}

}  // namespace urxe::provider
