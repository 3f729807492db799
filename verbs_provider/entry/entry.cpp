// The library that libibverbs loads. It only announces the driver, which is in liburxe.so.
#include "verbs_provider/entry/entry.h"

[[gnu::constructor]] static void announce() {
    urxe_register_driver();
}
