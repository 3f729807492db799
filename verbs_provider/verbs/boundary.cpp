#include "verbs_provider/verbs/boundary.h"

#include "net/os/log.h"
#include "verbs_provider/trace/trace.h"

namespace urxe::provider {

void refuse(std::string_view verb, VerbKind kind, const Error& error) noexcept {
    trace::note_reason(error.reason);
    if (kind == VerbKind::data && error.code == ENOMEM) {
        log::info("{}: {}", verb, error.reason);
    } else if (kind == VerbKind::control && probes::may_be_one(verb, error)) {
        probes::hold(verb, error.code, error.reason);
    } else {
        log::warn("{}: {}", verb, error.reason);
    }
    errno = error.code;
}

void refuse(std::string_view verb, const std::exception& exception) noexcept {
    log::warn("{}: out of memory or another resource ({})", verb, exception.what());
    errno = ENOMEM;
}

Status check_mask(std::string_view what, std::uint64_t mask, std::uint64_t known) {
    if ((mask & ~known) != 0) {
        return fail(EOPNOTSUPP, "{} has the bits {:#x}, which urxe does not support", what,
                    mask & ~known);
    }
    return {};
}

}  // namespace urxe::provider
