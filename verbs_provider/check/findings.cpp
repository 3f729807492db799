#include "verbs_provider/check/findings.h"

#include "net/control/verdict.h"
#include "net/os/cancellation.h"
#include "net/os/log.h"

namespace urxe::provider::check {

void error(std::string_view finding) {
    const CancellationDeferred deferred;
    log::error("check: error: {}", finding);
    report_check_error();
}

void warning(std::string_view finding) {
    log::warn("check: warning: {}", finding);
}

}  // namespace urxe::provider::check
