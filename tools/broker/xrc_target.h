// A target QP of a shared XRC domain. The broker keeps its state, and lends that to one process at
// a time: the one whose SRQ the requests name.
#pragma once

#include "tools/broker/process_table.h"
#include "tools/broker/xrc_domains.h"

namespace urxe::broker {

class XrcTarget {
public:
    // What all targets of a device have in common.
    struct Shared {
        ProcessTable& process_table;
        const XrcDomains& domains;
        Journal& journal;
        Counters& counters;
        std::size_t waiting_bytes = 0;
        std::uint64_t connections = 0;
    };
    // A handle: a process, and the number of the placeholder QP that it has for it.
    using Holder = std::pair<ClientId, Qpn>;

    XrcTarget(Shared& shared, DomainId domain, Qpn number)
        : shared_(shared), domain_(domain), number_(number) {}

    [[nodiscard]] DomainId domain() const { return domain_; }

    // The target ends its connection when the last holder goes, and must then be destroyed.
    [[nodiscard]] bool is_held() const { return !holders_.empty(); }
    [[nodiscard]] bool is_held_by(ClientId process) const;
    void hold(const Holder& holder);
    void release(const Holder& holder);
    // The process has gone, perhaps in the middle of a request.
    void forget(ClientId process);

    Status modify(const request::ModifyTarget& change, const Port& port, const Profile& profile);
    [[nodiscard]] ibv_qp_attr query() const;
    [[nodiscard]] QpReport report() const;
    // The process that has requests of it yet to carry out.
    [[nodiscard]] std::optional<ClientId> busy_executor() const {
        return outstanding_ > 0 ? std::optional(executor_) : std::nullopt;
    }
    void fail_with(ibv_event_type type);

    void receive(event::Datagram request);
    // From a stand-in.
    void learn(ClientId from, const request::TargetProgress& progress);
    void learn(const request::TargetRaised& raised);

    // What a new broker needs. It forwards nothing until the executor has said how far it came.
    auto fields() {
        return std::tie(domain_, holders_, attributes_, route_, connection_, established_,
                        sequencing_, stand_ins_, executor_, turn_, outstanding_);
    }
    Status restore();
    void learn(ClientId from, const request::LastProgress& last);
    void resume_after(ClientId process);

private:
    void save();
    [[nodiscard]] bool is_connected() const { return connection_ != 0; }
    void enter(ibv_qp_state next);
    void disconnect();
    void raise(ibv_event_type type) const;

    [[nodiscard]] ClientId executor_of(const Header& request) const;
    void forward_waiting();
    event::Datagram take_waiting();

    Shared& shared_;
    DomainId domain_;
    Qpn number_;
    std::set<Holder> holders_;
    ibv_qp_attr attributes_{};
    Route route_;

    std::uint64_t connection_ = 0;  // in each report of a stand-in, so that a late one is ignored
    bool established_ = false;
    Sequencing sequencing_;  // out of date while requests are outstanding
    std::set<ClientId> stand_ins_;
    ClientId executor_{};  // has all the outstanding requests
    std::uint32_t outstanding_ = 0;
    std::uint64_t turn_ = 0;  // counts the times at which an executor got the sequencing
    bool awaits_executor_ = false;
    std::list<event::Datagram> waiting_;
};

}  // namespace urxe::broker
