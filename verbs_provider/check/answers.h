// Whether anything has reached the program that could be a peer's answer to a request. An answer
// may come on any QP, of any context, and as a send, a write, or the result of a read or an atomic.
#pragma once

#include "rxe/qp.h"

#include <cstdint>

namespace urxe::provider::check {

// These need the engine's lock.

void watch_for_answers(const Qp& qp);
void note_possible_answer(const ibv_wc& polled);

// A number that changes with each possible answer, but not with the QP's own requests.
std::uint64_t activity_beside(const Qp& sender);

}  // namespace urxe::provider::check
