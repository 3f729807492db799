// Tells threads apart, at the cost of reading a register.
#pragma once

namespace urxe {

inline const void* this_thread() {
    return __builtin_thread_pointer();
}

}  // namespace urxe
