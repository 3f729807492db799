// The open device nodes of this process, by descriptor.
#pragma once

#include "verbs_provider/backend/node_file.h"

#include <functional>
#include <memory>

namespace urxe::provider {

// Null takes `fd` out of the table. See also `find_node_file`.
void set_node_file(int fd, const std::shared_ptr<NodeFile>& file);

// `visit` must take no lock.
void for_each_node_file(const std::function<void(int fd, const NodeFile& file)>& visit);

}  // namespace urxe::provider
