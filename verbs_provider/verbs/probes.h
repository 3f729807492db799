// Refusals that may be probes: programs find a limit or a feature by asking for it. Such a refusal
// is explained only if the process goes on to fail.
#pragma once

#include "base/error.h"

#include <atomic>
#include <string_view>

namespace urxe::provider::probes {

// Whether a correct program may ask this only to see what happens.
bool may_be_one(std::string_view verb, const Error& error);

// Keeps the explanation, in place of the verb's last one. At the log level info it is written now.
void hold(std::string_view verb, int error, std::string_view reason) noexcept;

inline std::atomic<bool> are_held;
// Drops the verb's held refusal, which was a probe. Need be called only while `are_held`.
void note_success(std::string_view verb) noexcept;

// For when the process ends or runs another program: writes the held explanations if it has failed,
// and drops them. Safe in a signal handler.
void settle(bool has_failed) noexcept;

}  // namespace urxe::provider::probes
