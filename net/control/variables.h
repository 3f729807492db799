// The variables that carry a process's identity. The shim includes this too.
#pragma once

namespace urxe {

// "<owner's user id>:<secret>". A program that sets it to something else, or to nothing, leaves the
// devices of the command that it runs under.
inline constexpr const char* secret_variable = "URXE_SECRET";

// The descriptors of the spare connections, with spaces between them.
inline constexpr const char* spares_variable = "URXE_SPARE_FDS";

// How the name of a broker's abstract socket begins.
inline constexpr const char* address_prefix = "urxe/";

}  // namespace urxe
