// The events behind a completion channel or a context's async_fd, which the program reads itself.
#pragma once

#include "base/error.h"
#include "net/os/fd.h"

#include <rdma/ib_user_verbs.h>
#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

namespace urxe::provider {

// The descriptor for the program: a datagram socket that is connected to itself. Having no other
// end, it is gone with a plain close(), raises no SIGPIPE, and lets its writer take records back.
Result<Fd> create_event_socket();

// The socket holds the oldest records, and the rest wait here. Guarded by the engine's lock.
class EventQueue {
public:
    // A completion event is the first field of this.
    using Record = ib_uverbs_async_event_desc;

    // Takes a duplicate of the program's descriptor, which the program cannot close by mistake.
    static Result<Fd> duplicate(int fd);
    EventQueue(Fd socket, std::size_t record_size);

    [[nodiscard]] ino_t identity() const { return identity_; }

    // False if the record is lost for lack of memory.
    bool push(const Record& record) noexcept;
    // Removes the unread records about `element`, and says how many there were.
    std::uint32_t withdraw(std::uint64_t element) noexcept;

    // If this is true after a read, `refill` is due. It needs no lock.
    [[nodiscard]] bool has_backlog() const { return has_backlog_; }
    void refill();

private:
    using Position = std::int64_t;

    [[nodiscard]] bool send(const Record& record) const;
    bool hold(Position position, const Record& record) noexcept;

    Fd socket_;
    ino_t identity_;
    std::size_t record_size_;
    std::atomic<bool> has_backlog_ = false;
    std::map<Position, Record> backlog_;
    std::set<std::pair<std::uint64_t, Position>> by_element_;
    std::vector<Record> taken_back_;  // with room made early, so that `withdraw` needs no memory
};

}  // namespace urxe::provider
