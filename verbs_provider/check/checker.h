// `urxe run --check`: finds what hardware would let pass today and punish later.
#pragma once

#include "verbs_provider/check/census.h"
#include "verbs_provider/check/work_watch.h"

namespace urxe::provider::check {

// A context has one only while checking is on.
struct Checker {
    Census census;
    WorkWatch work;
};

}  // namespace urxe::provider::check
