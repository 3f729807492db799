// How `urxe run --check` reports what it found.
#pragma once

#include <string_view>

namespace urxe::provider::check {

// A mistake. It makes `urxe run --check` exit with a failure.
void error(std::string_view finding);
// Something that a correct program may do too.
void warning(std::string_view finding);

}  // namespace urxe::provider::check
