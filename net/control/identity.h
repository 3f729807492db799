// Whose devices a process uses, and what it keeps in order to reach them whatever it changes.
#pragma once

#include "net/control/variables.h"

#include <sys/types.h>

#include <string>

namespace urxe::broker {

// What `urxe run` hands down to all of its processes.
struct Identity {
    uid_t owner = 0;
    // Admits a process of another user, for as long as one that was admitted with it is connected.
    std::string secret;

    // The inherited one. Without that, this user and no secret.
    static Identity current();
    // This user, and a new secret.
    static Identity create();

    // The value of `secret_variable`.
    [[nodiscard]] std::string text() const;
};

// A spare connection is made before a process changes its user, root folder or namespaces, and is
// inherited through fork and exec. It only asks the broker for more connections. These descriptors
// are never closed: any thread may be using them.
bool has_spare_connections();

// The newest one to the broker of this instance, which may have died since; -1 if there is none.
int find_spare_connection(const std::string& instance);

// The capture file is kept in the same way, since its path may get out of reach. -1 if it is not.
int find_spare_capture();
int find_spare_trace();

bool is_connected(int socket);

// False only if the two are known to be in different network namespaces.
bool shares_network(int socket, int other);

}  // namespace urxe::broker
