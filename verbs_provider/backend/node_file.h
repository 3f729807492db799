// An open device node, as the kernel's `struct file` would be: shared by a descriptor's duplicates,
// and destroyed when the last of them is closed and no write is in progress.
#pragma once

#include "base/error.h"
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

    // Runs the command that the program wrote to `fd`. Any thread may call, with no lock held, so
    // it may block. The error's code becomes errno; its reason is not logged.
    virtual Status write(int fd, std::span<const std::byte> command) = 0;
};

struct OpenNode {
    // Goes to the program. To fstat it looks like character device 1:3, whatever it is. To write
    // to what is behind it use send(2), since write(2) comes back to `file`.
    Fd descriptor;
    std::shared_ptr<NodeFile> file;
};

// The caller applies O_NONBLOCK, and logs a failure.
Result<OpenNode> open_verbs_node();  // /dev/infiniband/uverbsN
Result<OpenNode> open_cm_node();     // /dev/infiniband/rdma_cm

// Puts what is behind `other` behind a node's descriptor, whose commands still reach its file.
void replace_descriptor(int fd, const Fd& other);

// The file behind a descriptor that a command names, or null.
std::shared_ptr<NodeFile> find_node_file(int fd);

}  // namespace urxe::provider
