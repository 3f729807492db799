// The VLANs and macvlans that are stacked on an interface.
#pragma once

#include <cstdint>
#include <set>

namespace urxe::broker {

// Their indices, at any height. None where rtnetlink is forbidden.
std::set<std::uint32_t> interfaces_above(std::uint32_t ifindex);

}  // namespace urxe::broker
