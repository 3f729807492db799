// Lets a cancelled thread unwind through code that has its own copy of the unwinder.
#include <unwind.h>

namespace {

// glibc unwinds a cancelled thread with libgcc_s.so, but urxe's frames run their destructors with
// the help of the hidden copy. That aborts unless it has filled its table of registers, which it
// does when it first walks a stack itself.
[[gnu::constructor]] void prepare_unwinder() {
    _Unwind_Backtrace([](_Unwind_Context*, void*) { return _URC_END_OF_STACK; }, nullptr);
}

}  // namespace
