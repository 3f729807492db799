// The open device nodes of this process, by descriptor.
#pragma once

#include "verbs_provider/backend/node_file.h"

#include <memory>

namespace urxe::provider {

// Null takes `fd` out of the table. See also `find_node_file`.
void set_node_file(int fd, const std::shared_ptr<NodeFile>& file);

}  // namespace urxe::provider
