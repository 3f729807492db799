// The place in the program from which a verb was called.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <vector>

namespace urxe::provider::check {

struct Frame {
    std::string library;        // or the program
    std::uintptr_t offset = 0;  // in that, for addr2line
    std::string function;       // empty without symbols
    std::string file;           // empty without debugging information
    int line = 0;

    // "connect (client.c:40)", "uct_iface_open (libuct.so.0+0x1f2e)" or "fio+0x9778a".
    [[nodiscard]] std::string place() const;
    [[nodiscard]] bool is_in_librdmacm() const { return library.starts_with("librdmacm"); }
};

class CallSite {
public:
    static CallSite here();
    // For a site that may be shown after the program has unloaded its libraries.
    static CallSite here_to_keep();

    // Innermost first, without those of urxe, libibverbs and libc.
    [[nodiscard]] std::vector<Frame> frames() const;

    [[nodiscard]] bool is_through_librdmacm() const;

    auto operator<=>(const CallSite&) const = default;

private:
    std::array<void*, 40> return_addresses_{};
};

}  // namespace urxe::provider::check
