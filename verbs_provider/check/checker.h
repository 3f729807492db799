// `urxe run --check`: finds leaks, and mistakes that fail only now and then on hardware.
#pragma once

#include "net/os/log.h"
#include "verbs_provider/check/leak_check.h"
#include "verbs_provider/check/work_check.h"

namespace urxe::provider::check {

// A context has one only while checking is on.
struct Checker {
    // For recording a new object: a lack of memory here must not undo its creation.
    static void if_memory_allows(const auto& step) noexcept {
        try {
            step();
        } catch (const std::bad_alloc&) {
            log::warn("--check has no memory to watch a new object");
        }
    }

    LeakCheck leaks;
    WorkCheck work;
};

}  // namespace urxe::provider::check
