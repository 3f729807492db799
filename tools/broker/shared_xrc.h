// A device's shared XRC domains and their target QPs, which have the numbers of the broker's block.
#pragma once

#include "tools/broker/xrc_target.h"

namespace urxe::broker {

class SharedXrc {
public:
    SharedXrc(ProcessTable& process_table, Journal& journal, Counters& counters)
        : domains_(journal), shared_{process_table, domains_, journal, counters} {}
    // Must follow the restoring of the processes.
    Status restore();
    // The process has come back, and has repeated its progress.
    void resume_after(ClientId process);

    XrcDomains& domains() { return domains_; }

    // Makes a target, unless the request names one.
    Result<Qpn> hold(ClientId process, const request::HoldTarget& request);
    void release(ClientId process, const request::ReleaseTarget& request);
    // The process table must still have the process.
    void forget(ClientId process);

    [[nodiscard]] XrcTarget* find(Qpn number);
    Result<XrcTarget*> find_held(ClientId process, Qpn number);
    [[nodiscard]] QpReport report(Qpn number);

    // Takes any packets for the broker's block.
    void receive(const Route& route, const Burst& burst);

private:
    Result<Qpn> create(DomainId domain);

    XrcDomains domains_;
    XrcTarget::Shared shared_;
    std::map<Qpn, XrcTarget> targets_;
    std::uint32_t numbers_tried_ = 0;
};

}  // namespace urxe::broker
