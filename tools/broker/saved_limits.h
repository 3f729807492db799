// The file in which a user's limits outlive the broker: a line with its version, then for each
// group its path, a tab and its limits.
#pragma once

#include "pool/ledger.h"

#include <functional>

namespace urxe::broker {

// None if there is no file. EBADMSG, with the line, if it is damaged or of another version.
Result<LimitsByPath> load_limits(const std::string& file);

// Reads, changes and atomically replaces the file, under a lock: the user's brokers in other
// network namespaces share it. A file that cannot be read is left as it is.
Result<LimitsByPath> change_saved_limits(const std::string& file,
                                         const std::function<void(LimitsByPath&)>& change);

}  // namespace urxe::broker
