// The commands that librdmacm writes to /dev/infiniband/rdma_cm, and the events that it gets.
#pragma once

#include "base/error.h"
#include "rxe/types.h"

#include <netinet/in.h>  // first, so that the kernel's header does not define sockaddr_in6 again
#include <rdma/rdma_user_cm.h>

#include <algorithm>
#include <cstring>

namespace urxe::cm {

// The values of rdma_cm_event_type, whose header cannot be included beside the kernel's.
enum class EventType : std::uint8_t {
    address_resolved = 0,
    route_resolved = 2,
    connect_request = 4,
    connect_response = 5,
    unreachable = 7,
    rejected = 8,
    established = 9,
    disconnected = 10,
    device_removal = 11,
    multicast_join = 12,
    address_change = 14,
    timewait_exit = 15,
    user = 18,
    internal = 19,
};

using EventRecord = rdma_ucm_event_resp;

inline EventRecord make_record(EventType type, int status = 0) {
    EventRecord record{};
    record.event = static_cast<std::uint32_t>(type);
    record.status = static_cast<std::uint32_t>(status);
    return record;
}

inline bool is(const EventRecord& record, EventType type) {
    return record.event == static_cast<std::uint32_t>(type);
}

// RDMA_UDP_QKEY: the Q_Key of every UD QP that librdmacm makes.
inline constexpr std::uint32_t datagram_qkey = 0x01234567;

// Newer than some of the headers that urxe builds with.
inline constexpr std::uint32_t write_event_command = 24;
struct WriteEvent {
    std::uint32_t id;
    std::uint32_t reserved;
    std::uint32_t event;
    std::uint32_t status;
    std::uint64_t argument;
};

template <class T>
Bytes bytes_of(const T& value) {
    return std::as_bytes(std::span(&value, 1));
}

// The structures grow at their ends, so fields that the bytes do not reach are zero.
template <class T>
T from_bytes(Bytes bytes) {
    T value{};
    std::ranges::copy(bytes.first(std::min(bytes.size(), sizeof value)),
                      std::as_writable_bytes(std::span(&value, 1)).begin());
    return value;
}

// A view of what one write(2) holds.
struct Command {
    std::uint32_t number = 0;  // RDMA_USER_CM_CMD_*
    Bytes body;
    std::uint16_t room = 0;  // for the response
    Bytes written;           // all of it

    static Result<Command> parse(Bytes written) {
        const auto header = from_bytes<rdma_ucm_cmd_hdr>(written);
        if (written.size() < sizeof header + header.in) {
            return fail(EINVAL, "an rdma_cm command of {} bytes is shorter than its header says",
                        written.size());
        }
        return Command{header.cmd, written.subspan(sizeof header, header.in), header.out, written};
    }

    template <class T>
    [[nodiscard]] T as() const {
        return from_bytes<T>(body);
    }
};

}  // namespace urxe::cm
