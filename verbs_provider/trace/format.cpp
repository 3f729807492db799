#include "verbs_provider/trace/format.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <chrono>
#include <ctime>

namespace urxe::provider::trace {
namespace {

using std::chrono::nanoseconds;

// Asked only once: `localtime_r` takes a lock, and a child that is forked meanwhile never gets
// that.
std::chrono::seconds time_zone_offset() {
    static const std::chrono::seconds offset = [] {
        const std::time_t now = std::time(nullptr);
        std::tm local{};
        ::localtime_r(&now, &local);
        return std::chrono::seconds(local.tm_gmtoff);
    }();
    return offset;
}

// As the log has it, so that the two can be read side by side.
std::string line_start(const Stamp& stamp) {
    const std::chrono::hh_mm_ss time(std::chrono::floor<std::chrono::microseconds>(
                                         stamp.wall_time.time_since_epoch() + time_zone_offset()) %
                                     std::chrono::days(1));
    return fmt::format("{:02}:{:02}:{:02}.{:06} {}{}", time.hours().count(), time.minutes().count(),
                       time.seconds().count(), time.subseconds().count(), stamp.process,
                       stamp.thread != stamp.process ? fmt::format("/{}", stamp.thread) : "");
}

std::string call_text(const Stamp& stamp, const Call& call) {
    return fmt::format("{} {}({}){}{}", line_start(stamp), call.name, joined(call.arguments),
                       call.result.empty() ? "" : " = ", call.result);
}

std::string in_microseconds(nanoseconds time) {
    return fmt::format("{}.{:03}", time.count() / 1000, time.count() % 1000);
}

std::string call_event(const Stamp& stamp, const Call& call) {
    Fields fields = call.arguments;
    if (!call.result.empty()) {
        fields.push_back({"result", call.result});
    }
    return fmt::format(R"({},"cat":"call","dur":{},{})",
                       open_event(call.name, 'X', stamp.process, stamp.thread, call.began),
                       in_microseconds(std::max<nanoseconds>(stamp.time - call.began, {})),
                       open_arguments(fields));
}

}  // namespace

const Format text_format = {
    .process =
        [](const Stamp& stamp, std::string_view command_line) {
            return fmt::format("{} process({})\n", line_start(stamp), in_quotes(command_line));
        },
    .call = [](const Stamp& stamp, const Call& call) { return call_text(stamp, call) + "\n"; },
    .run = call_text,
    .count =
        [](std::uint64_t times) {
            return fmt::format("{:22}\n", times > 1 ? fmt::format(" ({} times)", times) : "");
        },
};

const Format json_format = {
    .process =
        [](const Stamp& stamp, std::string_view command_line) {
            return fmt::format(
                "{},{}}}}}",
                open_event("process_name", 'M', stamp.process, stamp.process, stamp.time),
                open_arguments({{"name", std::string(command_line)}}));
        },
    .call = [](const Stamp& stamp, const Call& call) { return call_event(stamp, call) + "}}"; },
    .run = call_event,
    .count = [](std::uint64_t times) { return fmt::format(R"(,"times":{:<13}}}}})", times); },
};

std::string joined(const Fields& fields) {
    std::string text;
    for (const auto& [name, value] : fields) {
        text.append(text.empty() ? "" : ", ").append(name).append("=").append(value);
    }
    return text;
}

std::string in_quotes(std::string_view text) {
    std::string quoted = "\"";
    for (const char letter : boost::locale::conv::utf_to_utf<char>(std::string(text))) {
        if (static_cast<unsigned char>(letter) < ' ') {
            quoted += fmt::format("\\u{:04x}", static_cast<unsigned char>(letter));
        } else {
            quoted.append(letter == '"' || letter == '\\' ? "\\" : "").push_back(letter);
        }
    }
    return quoted + '"';
}

std::string open_event(std::string_view name, char phase, pid_t process, pid_t track, Time time) {
    return fmt::format(",\n{{\"name\":\"{}\",\"ph\":\"{}\",\"pid\":{},\"tid\":{},\"ts\":{}", name,
                       phase, process, track, in_microseconds(time.time_since_epoch()));
}

std::string open_arguments(const Fields& fields) {
    std::string members;
    for (const auto& [name, value] : fields) {
        members += fmt::format(R"({}"{}":{})", members.empty() ? "" : ",", name, in_quotes(value));
    }
    return R"("args":{)" + members;
}

}  // namespace urxe::provider::trace
