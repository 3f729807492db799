// `urxe run --check`: finds what hardware would let pass today and punish later.
#pragma once

#include "net/os/log.h"
#include "verbs_provider/check/census.h"
#include "verbs_provider/check/work_watch.h"

namespace urxe::provider::check {

// A context has one only while checking is on.
struct Checker {
    // For a step that notes a new object. Its creation has succeeded by then, and must stand.
    static void if_memory_allows(const auto& step) noexcept {
        try {
            step();
        } catch (const std::bad_alloc&) {
            log::warn("--check has no memory to watch a new object");
        }
    }

    Census census;
    WorkWatch work;
};

}  // namespace urxe::provider::check
