// An open device node or event file, as the kernel's `struct file` would be: shared by a
// descriptor's duplicates, and destroyed when the last of them is closed and no call is in
// progress.
#pragma once

#include "base/error.h"
#include "net/control/options.h"
#include "net/os/fd.h"

#include <cstddef>
#include <memory>
#include <span>

namespace urxe::provider {

// A forked child inherits the object, and destroys its copy when it closes its descriptors.
class NodeFile {
public:
    NodeFile() = default;
    NodeFile(const NodeFile&) = delete;
    NodeFile& operator=(const NodeFile&) = delete;
    virtual ~NodeFile() = default;

    // These stand for the system calls on `fd`. Any thread may call, with no lock held, so they may
    // block. The error's code becomes errno; its reason is not logged.
    virtual Status write(int /*fd*/, std::span<const std::byte> /*command*/) {
        return Failure(Error{.code = EINVAL});
    }
    virtual Result<std::size_t> read(int /*fd*/, std::span<std::byte> /*buffer*/) {
        return Failure(Error{.code = EINVAL});
    }
    // With ENOTTY, the call goes on to what is really behind the descriptor.
    virtual Status ioctl(unsigned long /*request*/, void* /*argument*/) {
        return Failure(Error{.code = ENOTTY});
    }

    // The program has got a descriptor of this file, or is about to close one.
    virtual void add_descriptor(int /*fd*/) {}
    virtual void remove_descriptor(int /*fd*/) noexcept {}
    // In a forked child, once for each descriptor, before the program goes on.
    virtual void after_fork() noexcept {}
};

struct OpenNode {
    // Goes to the program. To fstat it looks like character device 1:3, whatever it is. To write
    // to what is behind it use send(2), since write(2) comes back to `file`.
    Fd descriptor;
    std::shared_ptr<NodeFile> file;
};

// The caller applies O_NONBLOCK, and logs a failure.
Result<OpenNode> open_verbs_node(const Options& device);  // /dev/infiniband/uverbsN
Result<OpenNode> open_cm_node();                          // /dev/infiniband/rdma_cm

// Puts what is behind `other` behind a node's descriptor, whose commands still reach its file.
void replace_descriptor(int fd, const Fd& other);

// The file behind a descriptor that a command names, or null.
std::shared_ptr<NodeFile> find_node_file(int fd);

}  // namespace urxe::provider
