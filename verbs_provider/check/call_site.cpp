#include "verbs_provider/check/call_site.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fmt/format.h>

#include <algorithm>
#include <boost/core/demangle.hpp>
#include <cstdint>
#include <string_view>
#include <vector>

#ifdef URXE_BACKTRACE_HEADER
#include URXE_BACKTRACE_HEADER
#endif

namespace urxe::provider::check {
namespace {

constexpr std::size_t places_shown = 3;

struct Line {
    std::string function;
    std::string file;
    int number;
};

std::string_view file_name(std::string_view path) {
    return path.substr(path.rfind('/') + 1);
}

// One for each function that is inlined there, innermost first.
std::vector<Line> lines_at([[maybe_unused]] std::uintptr_t address) {
    std::vector<Line> lines;
#ifdef URXE_BACKTRACE_HEADER
    const auto ignore_error = [](void*, const char*, int) {};
    const auto add = [](void* found, std::uintptr_t, const char* file, int number,
                        const char* function) {
        if (file != nullptr && function != nullptr) {
            static_cast<std::vector<Line>*>(found)->push_back(
                {boost::core::demangle(function), file, number});
        }
        return 0;
    };
    static backtrace_state* state = ::backtrace_create_state(nullptr, 1, ignore_error, nullptr);
    if (state != nullptr) {
        ::backtrace_pcinfo(state, address, add, ignore_error, &lines);
    }
#endif
    return lines;
}

bool is_outside_program(std::string_view library) {
    return std::ranges::any_of(
        std::array{"liburxe", "libibverbs", "librdmacm", "libasan", "libtsan"},
        [&](const char* name) { return library.starts_with(name); });
}

}  // namespace

CallSite CallSite::here() {
    CallSite site;
    ::backtrace(site.return_addresses_.data(), static_cast<int>(site.return_addresses_.size()));
    return site;
}

bool CallSite::is_through_librdmacm() const {
    return std::ranges::any_of(return_addresses_, [](void* frame) {
        Dl_info object{};
        return ::dladdr(frame, &object) != 0 &&
               file_name(object.dli_fname).starts_with("librdmacm");
    });
}

std::string CallSite::describe() const {
    std::vector<std::string> places;
    for (void* frame : return_addresses_) {
        Dl_info object{};
        if (::dladdr(frame, &object) == 0 || is_outside_program(file_name(object.dli_fname))) {
            continue;
        }
        if (file_name(object.dli_fname).starts_with("libc.so")) {
            break;  // it started the program or the thread
        }
        const std::uintptr_t call = reinterpret_cast<std::uintptr_t>(frame) - 1;
        const std::vector<Line> lines = lines_at(call);
        for (const Line& line : lines) {
            if (!line.file.ends_with("infiniband/verbs.h")) {
                places.push_back(
                    fmt::format("{} ({}:{})", line.function, file_name(line.file), line.number));
            }
        }
        if (lines.empty()) {
            places.push_back(
                fmt::format("{}+{:#x}", file_name(object.dli_fname),
                            call - reinterpret_cast<std::uintptr_t>(object.dli_fbase)));
        }
    }
    std::string text = places.empty() ? "an unknown place" : places.front();
    for (std::size_t index = 1; index < std::min(places.size(), places_shown); ++index) {
        text += ", from " + places[index];
    }
    return text;
}

}  // namespace urxe::provider::check
