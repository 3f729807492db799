// Marks for the data path, which is written as many small functions that return errors.
#pragma once

// All that this function calls is inlined into it, as far as the compiler sees it...
#define URXE_HOT [[gnu::flatten]]
// ...but for these, which are large, or only some traffic needs...
#define URXE_APART [[gnu::noinline]]
// ...and these, which only a failure needs.
#define URXE_COLD [[gnu::noinline, gnu::cold]]
