// Marks for the data path, which is written as many small functions that return errors.
#pragma once

// All that this function calls is inlined into it, but for functions with the next two marks.
#define URXE_HOT [[gnu::flatten]]
// Never inlined: it is large, or only some traffic needs it.
#define URXE_APART [[gnu::noinline]]
// Never inlined: only a failure needs it.
#define URXE_COLD [[gnu::noinline, gnu::cold]]
