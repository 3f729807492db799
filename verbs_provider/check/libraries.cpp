#include "verbs_provider/check/libraries.h"

#include "net/os/per_process.h"

#include <link.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <map>
#include <mutex>
#include <new>
#include <span>
#include <system_error>

namespace urxe::provider::check {
namespace {

struct CodeMap {
    struct Segment {
        std::uintptr_t start;
        Library library;
    };

    std::mutex mutex;
    std::map<std::uintptr_t, Segment> by_end;
    std::uint64_t loads = 0;
};

std::string library_name(std::filesystem::path path) {
    std::error_code error;
    if (path.empty()) {
        path = std::filesystem::read_symlink("/proc/self/exe", error);
    }
    return error ? program_invocation_short_name : path.filename().string();
}

int add_segments(dl_phdr_info* object, std::size_t /*size*/, void* argument) {
    auto& by_end = static_cast<CodeMap*>(argument)->by_end;
    try {
        for (const auto& header : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
            if (header.p_type == PT_LOAD && (header.p_flags & PF_X) != 0) {
                const std::uintptr_t start = object->dlpi_addr + header.p_vaddr;
                const std::uintptr_t end = start + header.p_memsz;
                by_end.erase(by_end.upper_bound(start), by_end.upper_bound(end));
                by_end[end] = {start, {library_name(object->dlpi_name), object->dlpi_addr}};
            }
        }
    } catch (const std::bad_alloc&) {
        return 1;  // nothing may be thrown under the loader's lock
    }
    return 0;
}

std::uint64_t count_loads() {
    std::uint64_t loads = 0;
    ::dl_iterate_phdr(
        [](dl_phdr_info* object, std::size_t, void* count) {
            *static_cast<std::uint64_t*>(count) = object->dlpi_adds;
            return 1;
        },
        &loads);
    return loads;
}

}  // namespace

std::uint64_t note_libraries() {
    const std::uint64_t loads = count_loads();
    CodeMap& map = PerProcess<CodeMap>::get();
    const std::scoped_lock lock(map.mutex);
    if (map.loads != loads && ::dl_iterate_phdr(add_segments, &map) == 0) {
        map.loads = loads;
    }
    return loads;
}

std::optional<Library> find_library(std::uintptr_t address) {
    CodeMap& map = PerProcess<CodeMap>::get();
    const std::scoped_lock lock(map.mutex);
    const auto found = map.by_end.upper_bound(address);
    if (found == map.by_end.end() || address < found->second.start) {
        return std::nullopt;
    }
    return found->second.library;
}

}  // namespace urxe::provider::check
