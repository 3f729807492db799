// The contract between the library that libibverbs loads and liburxe.so.
#pragma once

// Due while libibverbs loads its providers. A failure is logged, and leaves the device unlisted.
extern "C" [[gnu::visibility("default")]] void urxe_register_driver();
