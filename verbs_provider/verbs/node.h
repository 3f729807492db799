// /dev/infiniband/uverbsN: the commands that libibverbs sends without asking the provider.
#pragma once

#include "verbs_provider/backend/node_file.h"

#include <infiniband/verbs.h>

#include <atomic>
#include <memory>

namespace urxe::provider {

class VerbsNode final : public NodeFile {
public:
    // Null if `fd` is not such a node.
    static std::shared_ptr<VerbsNode> behind(int fd);

    explicit VerbsNode(Options device) : device_(std::move(device)) {}

    [[nodiscard]] const Options& device() const { return device_; }

    // Queries are about the context that was opened on this node, until that closes.
    void serve(ibv_context& context) { context_ = &context; }
    static void forget(const ibv_context& context);

    Status write(int fd, std::span<const std::byte> bytes) override;
    Status ioctl(unsigned long request, void* argument) override;

private:
    const Options device_;
    std::atomic<ibv_context*> context_ = nullptr;
};

}  // namespace urxe::provider
