// The place in the program from which a verb was called.
#pragma once

#include <array>
#include <compare>
#include <string>

namespace urxe::provider::check {

class CallSite {
public:
    static CallSite here();

    // "connect (client.c:40), from main (client.c:112)". Without debugging information it has
    // offsets for addr2line.
    [[nodiscard]] std::string describe() const;

    [[nodiscard]] bool is_through_librdmacm() const;

    auto operator<=>(const CallSite&) const = default;

private:
    std::array<void*, 24> return_addresses_{};
};

}  // namespace urxe::provider::check
