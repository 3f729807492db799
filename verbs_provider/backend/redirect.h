// Decides which RDMA paths are urxe's, and where they really are. The kernel's devices keep theirs.
#pragma once

#include "net/control/options.h"
#include "verbs_provider/preload/backend.h"

#include <optional>
#include <string>
#include <string_view>

namespace urxe::provider {

struct Redirect {
    preload::PathKind kind = preload::PathKind::unchanged;
    std::string path;
    std::optional<Options> device;  // of a verbs node
};

Redirect redirect(std::string_view path);

}  // namespace urxe::provider
