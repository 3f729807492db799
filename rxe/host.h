// All that the device needs from the world, which does its I/O for it.
#pragma once

#include "base/error.h"
#include "rxe/memory/address_space.h"
#include "rxe/path.h"

#include <cstdint>
#include <memory>
#include <string_view>

namespace urxe {

class Host {
public:
    Host() = default;
    Host(const Host&) = delete;
    Host& operator=(const Host&) = delete;
    virtual ~Host() = default;

    virtual AddressSpace& memory() = 0;

    // More QP and SRQ numbers.
    virtual Result<Block> acquire_block() = 0;

    // Whether packets can go this way at all. Asks nobody.
    virtual Status check_route(const Route& route) = 0;
    virtual Result<std::shared_ptr<Path>> path_to(const Route& route, Qpn destination) = 0;
    // Sends what the paths have gathered.
    virtual void flush() = 0;

    virtual Status join(const Gid& group) = 0;
    virtual void leave(const Gid& group) = 0;

    // Asks what became of a silent QP of this device. `Device::learn` takes the answer.
    virtual void inquire(Qpn qp) = 0;
    // Tells the user why something failed.
    virtual void explain(std::string_view line) = 0;

    // For completion timestamps alone.
    virtual Time timestamp() = 0;
};

}  // namespace urxe
