// All that the device needs from the world, which does its I/O for it.
#pragma once

#include "base/error.h"
#include "rxe/memory/address_space.h"
#include "rxe/owed_ack.h"
#include "rxe/path.h"

#include <cstdint>
#include <memory>
#include <string_view>

namespace urxe {

class Shard;

// What one shard needs. Only `acquire_block` may wait.
class Links {
public:
    Links() = default;
    Links(const Links&) = delete;
    Links& operator=(const Links&) = delete;
    virtual ~Links() = default;

    // The `nth` block of numbers whose packets come to this shard, acquired if it is the next.
    virtual Result<Block> acquire_block(std::size_t nth) = 0;
    // Places that outlive the process. The QP's number is of one of those blocks.
    virtual OwedAck& owed_ack(Qpn qp) = 0;
    virtual AckEpoch& ack_epoch() = 0;

    virtual Result<std::shared_ptr<Path>> path_to(const Route& route, Qpn destination) = 0;
    // Sends what the paths have gathered.
    virtual void flush() = 0;
    // Whether a path still holds something after that.
    [[nodiscard]] virtual bool is_holding() const = 0;
    // A running count of the datagrams for which this shard's sockets had no room.
    [[nodiscard]] virtual std::uint32_t overflows() const = 0;

    [[nodiscard]] virtual bool is_on_device(const Gid& address) const = 0;
    // Asks what became of a silent QP of this device. `Inquiries::learn` takes the answer.
    virtual void inquire(Qpn qp, Time now) = 0;
    // Tells the user why something failed.
    virtual void explain(std::string_view line) = 0;

    // For completion timestamps alone.
    virtual Time timestamp() = 0;
};

// What the device as a whole needs.
class Host {
public:
    Host() = default;
    Host(const Host&) = delete;
    Host& operator=(const Host&) = delete;
    virtual ~Host() = default;

    virtual AddressSpace& memory() = 0;

    [[nodiscard]] virtual std::size_t most_shards() const = 0;
    // The shard outlives the device.
    virtual Result<Shard*> add_shard(std::size_t index) = 0;
    // From now on, no two threads may be in these two shards at once.
    virtual void couple(Shard& one, Shard& other) = 0;

    // Whether packets can go this way at all. Asks nobody.
    virtual Status check_route(const Route& route) = 0;

    virtual Status join(const Gid& group) = 0;
    virtual void leave(const Gid& group) = 0;
};

}  // namespace urxe
