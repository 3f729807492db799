// What /proc shows of other processes. It works for stopped ones too.
#pragma once

#include "tools/urxe/why/diagnosis.h"

#include <cstdint>
#include <set>
#include <string>

namespace urxe::cli {

bool is_or_descends_from(std::int32_t pid, std::int32_t ancestor);

// The explanations that the process holds back as possible probes, one on each line.
std::string held_refusals(std::int32_t pid);

// The TCP connections that these processes have with each other.
why::TcpPeers find_tcp_peers(const std::set<std::int32_t>& pids);

}  // namespace urxe::cli
