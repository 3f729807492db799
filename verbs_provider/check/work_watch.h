// Follows one context's work requests, to find what the program does to their memory too early.
// On hardware such a mistake only loses a race now and then.
#pragma once

#include "rxe/memory/region.h"
#include "rxe/qp.h"

#include <deque>
#include <map>
#include <set>
#include <vector>

namespace urxe::provider::check {

// Guarded by the engine's lock. Each kind of finding is told once for a QP or a CQ.
class WorkWatch {
public:
    // These take the sizes that were asked for: other devices round up less than this one.
    void add(const Cq& cq, int entries);
    void add(Qp& qp, const QpSpec& spec);
    void add(const Srq& srq) { srqs_.insert(&srq); }
    // Before an object is destroyed, and after: `forget` does not look at it.
    void before_destroying(const Object& object);
    void forget(const Object* object);

    void staged(Qp& qp, std::uint32_t position);
    void found_full(Qp& qp);
    void polled(const ibv_wc& wc);
    void was_reset(const Qp& qp);

private:
    struct Sent {
        std::uint32_t position;
        std::uint32_t fingerprint;
        // Copies, since another thread may fill the slot again as soon as it is released.
        SendWqe request;
        std::vector<ibv_sge> sges;
        std::uint64_t heard;  // by then
    };
    struct QpState {
        Qp* qp;
        std::uint32_t number;
        std::array<std::pair<const Object*, std::uint64_t>, 2> demands;  // on its CQs
        std::deque<Sent> sent;
        bool told_of_change = false;
        bool warned_of_change = false;
        bool told_of_full_queue = false;
    };
    struct CqState {
        int entries = 0;
        std::uint64_t demand = 0;
        bool told = false;
    };

    static std::uint64_t heard_from_peer(const QpState& state);
    static void verify(QpState& state, const Sent& sent);
    void check_unused(const Region& region) const;

    std::map<const Object*, QpState> qps_;
    std::map<std::uint32_t, QpState*> by_number_;
    std::map<const Object*, CqState> cqs_;
    std::set<const Object*> srqs_;
};

}  // namespace urxe::provider::check
