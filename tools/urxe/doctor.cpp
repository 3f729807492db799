// `urxe doctor`: checks what the device needs, and names the fix for each problem.
#include "net/control/control.h"
#include "tools/urxe/commands.h"
#include "tools/urxe/doctor/checks.h"
#include "tools/urxe/launch/flags.h"

#include <array>
#include <cstdio>

namespace urxe::cli {
namespace {

class Checklist {
public:
    void add(std::string_view subject, const Outcome& outcome) {
        constexpr auto grades = std::to_array<std::string_view>({"ok", "note", "FAILED"});
        fmt::print("{:<7}{:<17}{}\n", grades.at(static_cast<std::size_t>(outcome.grade)), subject,
                   outcome.text);
        if (!outcome.fix.empty()) {
            fmt::print("{:<24}fix: {}\n", "", outcome.fix);
        }
        std::fflush(stdout);
        has_failure_ |= outcome.grade == Outcome::Grade::failed;
    }

    [[nodiscard]] int exit_status() const { return has_failure_ ? 1 : 0; }

private:
    bool has_failure_ = false;
};

int run_checks(const Flags& flags) {
    Checklist checklist;
    const Result<Settings> settings = flags.resolve();
    if (!settings) {
        checklist.add("settings", {Outcome::Grade::failed, settings.error().reason});
        return checklist.exit_status();
    }
    checklist.add("settings",
                  {.text = settings->file.empty() ? "no configuration file" : settings->file});
    // The transfers below use private devices. Only the shared one can show damaged saved limits,
    // or a running broker of another version.
    if (const auto control = broker::Control::connect_or_start(settings->options.device.instance);
        !control) {
        checklist.add("broker", {Outcome::Grade::failed, control.error().reason});
    }
    checklist.add("rdma-core", check_rdma_core());
    checklist.add("socket buffers", check_socket_buffers());
    for (const Options& each :
         settings->options.for_each_device().value_or(std::vector<Options>())) {
        checklist.add("UDP port", check_port(each.device));
        if (each.device.address.empty()) {
            checklist.add("MTU", check_mtu(each.device));
        }
    }
    checklist.add("transfer (auto)", check_transfer("auto"));
    checklist.add("transfer (udp)", check_transfer("udp"));
    return checklist.exit_status();
}

}  // namespace

void add_doctor(Command urxe) {
    auto flags = std::make_shared<Flags>();
    Command command = urxe.add("doctor", "Check this host, try a transfer, and name any fix");
    flags->add_to(command, {"link", "netdev", "address"});
    command.action([flags] { return run_checks(*flags); });
}

}  // namespace urxe::cli
