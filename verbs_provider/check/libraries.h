// Every library that this process has been seen with, since a stack may outlast one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace urxe::provider::check {

// Unlike dladdr, these do not wait for a thread that is in dlopen, which may be waiting for urxe.

// Returns a number that changes whenever a library is loaded.
std::uint64_t note_libraries();

struct Library {
    std::string name;     // without its folder
    std::uintptr_t bias;  // an address, less its offset
};
std::optional<Library> find_library(std::uintptr_t address);

}  // namespace urxe::provider::check
