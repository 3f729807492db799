// What a program gets when it opens /dev/infiniband/rdma_cm.
#include "verbs_provider/cm/joint_channel.h"

namespace urxe::provider {

Result<OpenNode> open_cm_node() {
    auto own = EventChannel::open();
    URXE_TRY(own);
    if (auto kernel = KernelChannel::open()) {
        return JointChannel::join(std::move(*own), std::move(*kernel));
    }
    return OpenNode{std::move(own->descriptor), std::move(own->channel)};
}

}  // namespace urxe::provider
