// Follows one context's work requests, to find what the program does to their memory too early.
// On hardware such a mistake only loses a race now and then.
#pragma once

#include "rxe/memory/region.h"
#include "rxe/qp.h"
#include "verbs_provider/check/call_site.h"

#include <deque>
#include <map>
#include <set>
#include <vector>

namespace urxe::provider::check {

// Guarded by the engine's lock.
class WorkCheck {
public:
    // These take the sizes that were asked for: other devices round up less than this one.
    void add(const Cq& cq, int entries);
    void add(Qp& qp, const QpSpec& spec);
    void add(const Srq& srq) { srqs_.insert(&srq); }
    void before_destroying(const Object& object);
    // The object has been destroyed, so only its address is used.
    void forget(const Object* object);

    void staged(Qp& qp, std::uint32_t position);
    void found_full(Qp& qp);
    void polled(const ibv_wc& wc);
    void was_reset(const Qp& qp);

private:
    struct Sent {
        std::uint32_t position;
        std::uint32_t checksum;
        // Copies, since another thread may fill the slot again as soon as it is released.
        SendWqe request;
        std::vector<ibv_sge> sges;
        std::uint64_t activity;  // `activity_beside` when it was posted
        CallSite site;
        // A read or an atomic at this position or later may rightly land in the buffer: behind the
        // request, or before it if it is fenced.
        std::uint32_t first_harmless_read;
    };
    struct QpState {
        Qp* qp;
        std::uint32_t number;
        // The entries that it needs in each CQ.
        std::array<std::pair<const Object*, std::uint64_t>, 2> cq_shares;
        std::deque<Sent> sent;
        bool reported_full_queue = false;
        std::uint32_t reads_end = 0;  // the position behind its latest read or atomic
    };
    struct CqState {
        int entries = 0;
        std::uint64_t needed = 0;
        bool reported = false;
    };

    static void verify(const QpState& state, const Sent& sent);
    void check_unused(const Region& region) const;

    std::map<const Object*, QpState> qps_;
    std::map<std::uint32_t, QpState*> by_number_;
    std::map<const Object*, CqState> cqs_;
    std::set<const Object*> srqs_;
};

}  // namespace urxe::provider::check
