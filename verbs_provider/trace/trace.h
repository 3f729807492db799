// `urxe run --trace`, as the rest of the provider sees it. A traced process gets other tables of
// operations, so the verbs themselves test for nothing.
#pragma once

#include <string_view>

namespace urxe::abi {
class OpTable;
}
namespace urxe::preload {
struct Backend;
}

namespace urxe::provider::trace {

// The first call opens the file that URXE_TRACE names.
bool is_on() noexcept;
// Of that file, or -1.
int descriptor() noexcept;

// Puts a recording function in front of each operation, and of those of the objects that they make.
void wrap(abi::OpTable& ops);
// The same for what libibverbs and librdmacm ask of the device nodes: events, and CM commands.
const preload::Backend& traced(const preload::Backend& backend);

// These do nothing while tracing is off.

// Why the call that this thread is in fails.
void note_reason(std::string_view reason) noexcept;
void note_unsupported(std::string_view verb, std::string_view reason) noexcept;

}  // namespace urxe::provider::trace
