// What the connection manager gives back: datagrams for the network, and events for its user.
#pragma once

#include "rxe/cm/message.h"
#include "rxe/counters.h"

#include <deque>
#include <variant>

namespace urxe::cm {

struct Datagram {
    Route route;
    Mad mad;
};

namespace event {
struct Established {};  // on the passive side; the active side knows when it confirms
struct TimedOut {};     // a REQ, REP or SIDR REQ ran out of retries
struct Disconnected {
    bool answered = true;
};
struct TimewaitOver {};  // follows Disconnected: no packet for the QP is on its way any more
}  // namespace event

// A Req or a SidrReq brings a new ID, which the user answers for and releases like its own.
struct Event {
    CommId id{};
    Route route;  // to the peer
    std::variant<Req, Rep, Rej, SidrReq, SidrRep, event::Established, event::TimedOut,
                 event::Disconnected, event::TimewaitOver>
        what;
};

struct Output {
    Counters* counters = nullptr;
    std::deque<Datagram> datagrams;
    std::deque<Event> events;
};

}  // namespace urxe::cm
