#include "base/error.h"

#include <system_error>

namespace urxe {

Failure fail_formatted(int code, fmt::string_view format, fmt::format_args args) {
    return Failure(Error{code, fmt::vformat(format, args)});
}

Failure fail_errno(std::string_view action) {
    const int code = errno;
    return fail(code, "{}: {}", action, std::generic_category().message(code));
}

}  // namespace urxe
