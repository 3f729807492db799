// Which IDs and events have changed, for whoever saves them.
#pragma once

#include <cstdint>
#include <map>

namespace urxe::cm {

class Id;
struct QueuedEvent;

// Each has a key, and later ones have higher keys. Null stands for one that is gone.
struct Changes {
    std::uint64_t last_key = 0;
    std::map<std::uint64_t, Id*> ids;
    std::map<std::uint64_t, const QueuedEvent*> events;
};

}  // namespace urxe::cm
