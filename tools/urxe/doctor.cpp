// `urxe doctor`: checks what the device needs, and names the fix for each problem.
#include "net/control/control.h"
#include "tools/urxe/commands.h"
#include "tools/urxe/doctor/checks.h"
#include "tools/urxe/launch/flags.h"

#include <array>
#include <cstdio>

namespace urxe::cli {
namespace {

class Report {
public:
    void add(std::string_view subject, const Finding& finding) {
        constexpr auto grades = std::to_array<std::string_view>({"ok", "note", "FAILED"});
        fmt::print("{:<7}{:<17}{}\n", grades.at(static_cast<std::size_t>(finding.grade)), subject,
                   finding.text);
        if (!finding.fix.empty()) {
            fmt::print("{:<24}fix: {}\n", "", finding.fix);
        }
        std::fflush(stdout);
        has_failure_ |= finding.grade == Finding::Grade::failed;
    }

    [[nodiscard]] int exit_status() const { return has_failure_ ? 1 : 0; }

private:
    bool has_failure_ = false;
};

int run_checks(const Flags& flags) {
    Report report;
    const Result<Settings> settings = flags.resolve();
    if (!settings) {
        report.add("settings", {Finding::Grade::failed, settings.error().reason});
        return report.exit_status();
    }
    report.add("settings",
               {.text = settings->file.empty() ? "no configuration file" : settings->file});
    // The transfers use private devices, which read no saved limits and meet no other broker.
    if (const auto control = broker::Control::connect_or_start(settings->options.device.instance);
        !control) {
        report.add("broker", {Finding::Grade::failed, control.error().reason});
    }
    report.add("rdma-core", check_rdma_core());
    report.add("socket buffers", check_socket_buffers());
    for (const Options& each :
         settings->options.for_each_device().value_or(std::vector<Options>())) {
        report.add("UDP port", check_port(each.device));
        if (each.device.address.empty()) {
            report.add("MTU", check_mtu(each.device));
        }
    }
    report.add("transfer (auto)", check_transfer("auto"));
    report.add("transfer (udp)", check_transfer("udp"));
    return report.exit_status();
}

}  // namespace

void add_doctor(Command urxe) {
    auto flags = std::make_shared<Flags>();
    Command command = urxe.add("doctor", "Check this host, try a transfer, and name any fix");
    flags->add_to(command, {"link", "netdev", "address"});
    command.action([flags] { return run_checks(*flags); });
}

}  // namespace urxe::cli
