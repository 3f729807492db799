// The rules that add findings to a scene. They run in this order, each over all processes.
#pragma once

#include "tools/urxe/why/scene.h"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace urxe::why {

// sends.cpp: requests that do not complete. It may add a finding to the peer as well.
void explain_sends(Process& process);
// connections.cpp: rdma_cm, and events that were not acknowledged
void explain_connections(Process& process);
// notifications.cpp: threads that sleep on a completion channel
void explain_notifications(Process& process);
// completions.cpp: CQs on which nothing completes
void explain_completions(Process& process);
// dependencies.cpp: processes that wait for each other
void explain_dependencies(Scene& scene);

// peers.cpp: what keeps the other end of a connected QP from taking part, if anything is known to.
// The finding is as certain as the peer's state is.
std::optional<Finding> find_fault_of_peer(const Qp& qp);
// "QP 0x4001 of process 4242 (server)"
std::string name_peer(const Qp& qp);

inline constexpr std::string_view advice_on_stop =
    "Let that go on, with SIGCONT or in its debugger.";

// "1 completion", "2 completions"
inline std::string count_of(std::uint64_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace urxe::why
