#include "verbs_provider/check/call_site.h"

#include "verbs_provider/check/libraries.h"

#include <execinfo.h>
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <boost/core/demangle.hpp>
#include <new>
#include <string_view>

#ifdef URXE_BACKTRACE_HEADER
#include URXE_BACKTRACE_HEADER
#else
#include <dlfcn.h>
#endif

namespace urxe::provider::check {
namespace {

// The demangler would take a C function named "f" for the type float.
std::string function_name(const char* symbol) {
    return std::string_view(symbol).starts_with("_Z") ? boost::core::demangle(symbol) : symbol;
}

#ifdef URXE_BACKTRACE_HEADER

void ignore_error(void* /*data*/, const char* /*message*/, int /*code*/) {}

// A state knows only the libraries that were loaded when it was first used, and cannot be freed.
backtrace_state* symbol_tables(std::uint64_t loads) {
    static std::atomic<backtrace_state*> state;
    static std::atomic<std::uint64_t> loads_known;
    if (loads_known != loads) {
        state = ::backtrace_create_state(nullptr, 1, ignore_error, nullptr);
        loads_known = loads;
    }
    return state;
}

// A frame for each function that is inlined there, innermost first.
std::vector<Frame> look_up(std::uintptr_t address, std::uint64_t loads) {
    struct Source {
        const char* function;
        const char* file;
        int line;
    };
    // Nothing may be thrown through the library.
    struct Found {
        std::array<Source, 16> sources{};
        std::size_t count = 0;
        const char* symbol = nullptr;
    } found;
    const auto add_source = [](void* data, std::uintptr_t, const char* file, int line,
                               const char* function) {
        Found& all = *static_cast<Found*>(data);
        if (file != nullptr && function != nullptr && all.count < all.sources.size()) {
            all.sources.at(all.count++) = {function, file, line};
        }
        return 0;
    };
    const auto set_symbol = [](void* data, std::uintptr_t, const char* symbol, std::uintptr_t,
                               std::uintptr_t) { static_cast<Found*>(data)->symbol = symbol; };
    if (backtrace_state* state = symbol_tables(loads)) {
        ::backtrace_pcinfo(state, address, add_source, ignore_error, &found);
        ::backtrace_syminfo(state, address, set_symbol, ignore_error, &found);
    }

    std::vector<Frame> frames;
    for (std::size_t index = 0; index < found.count; ++index) {
        const auto [function, file, line] = found.sources.at(index);
        if (const std::string_view path = file; !path.ends_with("infiniband/verbs.h")) {
            frames.push_back({.function = function_name(function),
                              .file = std::string(path.substr(path.rfind('/') + 1)),
                              .line = line});
        }
    }
    if (found.count == 0) {
        frames.push_back({.function = found.symbol != nullptr ? function_name(found.symbol) : ""});
    }
    return frames;
}

#else

std::vector<Frame> look_up(std::uintptr_t address, std::uint64_t /*loads*/) {
    Dl_info symbol{};
    ::dladdr(reinterpret_cast<void*>(address), &symbol);
    return {Frame{.function = symbol.dli_sname != nullptr ? function_name(symbol.dli_sname) : ""}};
}

#endif

bool is_outside_program(std::string_view library) {
    return std::ranges::any_of(std::array{"liburxe", "libibverbs", "libasan", "libtsan", "libc.so"},
                               [&](const char* name) { return library.starts_with(name); });
}

// The return address may be the first of the next line, or function.
std::uintptr_t call_before(void* return_address) {
    return reinterpret_cast<std::uintptr_t>(return_address) - 1;
}

}  // namespace

std::string Frame::place() const {
    if (!file.empty()) {
        return fmt::format("{} ({}:{})", function, file, line);
    }
    const std::string address = fmt::format("{}+{:#x}", library, offset);
    return function.empty() ? address : fmt::format("{} ({})", function, address);
}

CallSite CallSite::here() {
    CallSite site;
    ::backtrace(site.return_addresses_.data(), static_cast<int>(site.return_addresses_.size()));
    return site;
}

CallSite CallSite::here_to_keep() {
    note_libraries();
    return here();
}

bool CallSite::is_through_librdmacm() const {
    note_libraries();
    return std::ranges::any_of(return_addresses_, [](void* address) {
        const auto library = find_library(call_before(address));
        return library && Frame{.library = library->name}.is_in_librdmacm();
    });
}

std::vector<Frame> CallSite::frames() const {
    const std::uint64_t loads = note_libraries();
    std::vector<Frame> frames;
    for (void* address : return_addresses_) {
        const std::uintptr_t call = call_before(address);
        const auto library = find_library(call);
        if (!library || is_outside_program(library->name)) {
            continue;
        }
        for (Frame& frame : look_up(call, loads)) {
            frame.library = library->name;
            frame.offset = call - library->bias;
            if (frame.function != "_start") {
                frames.push_back(std::move(frame));
            }
        }
    }
    return frames;
}

}  // namespace urxe::provider::check
