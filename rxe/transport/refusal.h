// How a responder says no to a request.
#pragma once

#include "base/error.h"
#include "rxe/wire/burst.h"

#include <string>

namespace urxe {

class Qp;

// Why a request was not carried out. The service decides what follows from it (IBA 9.9.3).
struct Refusal {
    enum class Cause : std::uint8_t { not_ready, invalid_request, access_violation, operational };

    Cause cause;
    std::string reason;
    // A receive has completed with an error, which tells the program all that an event would.
    bool completed = false;
};

template <class T = void>
using Outcome = tl::expected<T, Refusal>;

URXE_COLD tl::unexpected<Refusal> refuse(Refusal::Cause cause, std::string reason = {});

template <class... Args>
URXE_COLD tl::unexpected<Refusal> refuse(Refusal::Cause cause, fmt::format_string<Args...> format,
                                         Args&&... args)
    requires(sizeof...(Args) > 0)
{
    return refuse(cause, fmt::vformat(format_text(format), fmt::make_format_args(args...)));
}

// These are for any cause but not_ready.
Syndrome nak_for(const Refusal& refusal);
// Moves the QP to the error state, and tells its program why.
void report_fatal(Qp& qp, const Refusal& refusal);

}  // namespace urxe
