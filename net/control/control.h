// How the `urxe` command looks at a device and administers it.
#pragma once

#include "net/control/reports.h"
#include "net/control/snapshot.h"
#include "pool/ledger.h"

#include <memory>

namespace urxe::broker {

class BrokerSocket;

struct ProcessStatus {
    ProcessReport process;
    std::vector<QpReport> qps;
    bool answered = false;  // a stopped process does not
    Snapshot snapshot;
    std::vector<CmIdReport> cm_ids;  // from the broker, so a stopped process has them too
};

// It never brings a device up or keeps one alive. ESRCH means that none is running.
class Control {
public:
    static Result<Control> connect(const std::string& instance);
    // Starts a broker if there is none, since that is who keeps the saved limits.
    static Result<Control> connect_or_start(const std::string& instance);

    Control(Control&&) noexcept;
    Control& operator=(Control&&) noexcept;
    ~Control();

    Result<DeviceReport> device();
    // Waits for the processes to report their QPs, until all have or a second passes without a
    // report. Use the connection no further.
    Result<std::vector<ProcessStatus>> processes();
    Status remove_device();

    Status configure_group(const std::string& path, const Limits& limits);
    Status set_limits(const std::string& path, const Limits& changes);
    Status remove_group(const std::string& path);
    Result<std::vector<GroupReport>> groups(const std::optional<std::string>& path = {});

    // For all processes, those that come later too.
    Status set_packet_faults(const FaultSpec& spec);
    Status partition(const Gid& one, const Gid& other);
    // The partitions of one address, or else all.
    Status heal(const std::optional<Gid>& address);
    Status hold_port_down(bool down);
    Status fail_qp(Qpn qp);
    // The `nth` creation of this kind from now, in any process, fails. 0 calls that off.
    Status fail_creation(Kind kind, std::uint64_t nth);

private:
    explicit Control(std::unique_ptr<BrokerSocket> socket);

    std::unique_ptr<BrokerSocket> socket_;
};

}  // namespace urxe::broker
