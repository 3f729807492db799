// The two formats of a trace: lines of text, and the Trace Event Format of Chrome and Perfetto.
#pragma once

#include "verbs_provider/trace/call.h"

#include <cstdint>
#include <string>
#include <string_view>

namespace urxe::provider::trace {

struct Format {
    std::string (*process)(const Stamp& stamp, std::string_view command_line);
    std::string (*call)(const Stamp& stamp, const Call& call);
    // A call that is repeated is `run` and then `count`, whose length is always the same.
    std::string (*run)(const Stamp& stamp, const Call& call);
    std::string (*count)(std::uint64_t times);
};

extern const Format text_format;
extern const Format json_format;

// "a=1, b=2".
std::string joined(const Fields& fields);

// A JSON string, without what is not UTF-8.
std::string in_quotes(std::string_view text);

// The comma that separates it from the last event, and an event whose object is left open.
std::string open_event(std::string_view name, char phase, pid_t process, pid_t track, Time time);
// The member "args", whose object is left open too.
std::string open_arguments(const Fields& fields);

}  // namespace urxe::provider::trace
