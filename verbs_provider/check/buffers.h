// Looks at the program's memory behind a scatter list, without crashing if that is gone.
#pragma once

#include "rxe/device.h"

#include <optional>
#include <span>

namespace urxe::provider::check {

// These skip what is not in an ordinary region.

// A checksum of the bytes, or nothing if some are unmapped.
std::optional<std::uint32_t> checksum_of(const Device& device, std::span<const ibv_sge> sges);
bool is_mapped(const Device& device, std::span<const ibv_sge> sges);

}  // namespace urxe::provider::check
