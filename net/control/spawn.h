// Starting a broker from inside someone else's program.
#pragma once

#include "net/control/address.h"

namespace urxe::broker {

// The broker of the installation that this code belongs to.
Result<std::string> find_program();

// Binds the address and starts a broker on it, so that a connection can be made at once. Fails with
// EADDRINUSE, having started nothing, if someone else was first. The program gets no SIGCHLD, has
// no child that `wait` could see, and runs no fork handler.
Status spawn_broker(const Address& address, const std::string& instance);

}  // namespace urxe::broker
