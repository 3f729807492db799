// `urxe fault`: breaks the running device on purpose.
#include "base/words.h"
#include "tools/urxe/commands.h"
#include "tools/urxe/inspect/device.h"

#include <algorithm>
#include <charconv>
#include <functional>

namespace urxe::cli {
namespace {

using broker::Control;
using Words = std::vector<std::string>;

constexpr const char* forms =
    "SPEC (loss=1%,delay=200us, or none) | partition IP IP | heal | port down | port up | "
    "qp QPN | create TYPE N";

// It is an error if none is running.
Status on_each_device(const Scope& scope, const std::function<Status(Control&)>& act) {
    Result<std::vector<RunningDevice>> devices = find_devices(scope);
    URXE_TRY(devices);
    for (RunningDevice& device : *devices) {
        URXE_TRY(act(device.control));
    }
    return devices->empty() ? fail(ESRCH, "no device is running") : Status();
}

// Decimal, or hexadecimal after "0x".
std::optional<std::uint64_t> parse_number(std::string_view text) {
    const bool is_hex = text.starts_with("0x") || text.starts_with("0X");
    text.remove_prefix(is_hex ? 2 : 0);
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number, is_hex ? 16 : 10);
    return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

Status damage_packets(const Scope& scope, const std::string& text) {
    Result<FaultSpec> spec = FaultSpec::parse(text);
    URXE_TRY(spec);
    return on_each_device(scope,
                          [&](Control& control) { return control.set_packet_faults(*spec); });
}

// One device can stop both directions, so the other may be on another machine, or not run yet.
Status partition(const std::string& first, const std::string& second) {
    Result<Gid> one = parse_host_address(first);
    Result<Gid> other = parse_host_address(second);
    URXE_TRY(one);
    URXE_TRY(other);
    if (*one == *other) {
        return fail(EINVAL, "a partition is between two addresses, and both are {}", *one);
    }
    bool has_end = false;
    for (const Gid& end : {*one, *other}) {
        if (const std::optional<std::string> instance = instance_with(end)) {
            URXE_TRY(Control::connect(*instance).and_then(
                [&](Control&& control) { return control.partition(*one, *other); }));
            has_end = true;
        }
    }
    return has_end ? Status()
                   : fail(ESRCH, "no device is running on {} or {}; `urxe status` lists addresses",
                          *one, *other);
}

Status heal(const Scope& scope) {
    Result<std::optional<Gid>> address = scope.address();
    URXE_TRY(address);
    bool has_device = false;
    for (const std::string& instance : nearby_instances()) {
        // Other errors mean that it has ended, or is of another version: there is nothing to heal.
        Status healed = Control::connect(instance).and_then(
            [&](Control&& control) { return control.heal(*address); });
        if (!healed && healed.error().code == EPERM) {
            return healed;
        }
        has_device |= healed.has_value();
    }
    return has_device ? Status() : fail(ESRCH, "no device is running");
}

Status switch_port(const Scope& scope, const std::string& state) {
    const bool is_down = lower_case(state) == "down";
    if (!is_down && lower_case(state) != "up") {
        return fail(EINVAL, "the port can go down or up, not '{}'", state);
    }
    return on_each_device(scope, [&](Control& control) { return control.hold_port_down(is_down); });
}

// The instance of the device with this QP. A process that does not answer may have any QP.
Result<std::string> find_owner(const Scope& scope, Qpn qp) {
    Result<std::vector<RunningDevice>> devices = find_devices(scope);
    URXE_TRY(devices);
    const auto may_have_it = [qp](const broker::ProcessStatus& process) {
        return !process.answered || std::ranges::count(process.qps, qp, &QpReport::number) != 0;
    };
    Instances owners;
    for (RunningDevice& device : *devices) {
        auto processes = device.control.processes();
        URXE_TRY(processes);
        if (std::ranges::any_of(*processes, may_have_it)) {
            owners.push_back(device.report.options.instance);
        }
    }
    if (devices->empty()) {
        return fail(ESRCH, "no device is running");
    }
    if (owners.empty()) {
        return fail(ENOENT, "there is no QP {}; `urxe status` lists them", qp);
    }
    if (owners.size() > 1) {
        return fail(EINVAL, "{} devices have a QP {}; pick one with --address", owners.size(), qp);
    }
    return owners.front();
}

Status fail_qp(const Scope& scope, const std::string& text) {
    const std::optional<std::uint64_t> number = parse_number(text);
    if (!number || *number > mask24) {
        return fail(EINVAL, "'{}' is not a QP number, such as 0x4001", text);
    }
    const Qpn qp(static_cast<std::uint32_t>(*number));
    return find_owner(scope, qp).and_then(Control::connect).and_then([qp](Control&& control) {
        return control.fail_qp(qp);
    });
}

Status fail_creation(const Scope& scope, const std::string& type, const std::string& count) {
    const auto* kind = std::ranges::find(kinds, lower_case(type), &KindInfo::name);
    if (kind == kinds.end()) {
        std::string names;
        for (const KindInfo& each : kinds) {
            names.append(" ").append(each.name);
        }
        return fail(EINVAL, "'{}' is not a type; use one of:{}", type, names);
    }
    const std::optional<std::uint64_t> nth = parse_number(count);
    if (!nth) {
        return fail(EINVAL, "'{}' is not a count; 1 fails the next {}, and 0 none", count, type);
    }
    return on_each_device(
        scope, [&](Control& control) { return control.fail_creation(kind->kind, *nth); });
}

Status inject(const Scope& scope, const Words& words) {
    const auto is = [&](std::string_view verb, std::size_t size) {
        return words.size() == size && lower_case(words[0]) == verb;
    };
    if (is("partition", 3)) {
        return partition(words[1], words[2]);
    }
    if (is("heal", 1)) {
        return heal(scope);
    }
    if (is("port", 2)) {
        return switch_port(scope, words[1]);
    }
    if (is("qp", 2)) {
        return fail_qp(scope, words[1]);
    }
    if (is("create", 3)) {
        return fail_creation(scope, words[1], words[2]);
    }
    if (is("none", 1) || (words.size() == 1 && words[0].find('=') != std::string::npos)) {
        return damage_packets(scope, words[0]);
    }
    return fail(EINVAL, "`urxe fault` takes {}", forms);
}

}  // namespace

void add_fault(Command urxe) {
    auto words = std::make_shared<Words>();
    auto scope = std::make_shared<Scope>();
    scope->add_to(
        urxe.add("fault", "Break the running device on purpose")
            .list("FAULT", *words, forms)
            .action([scope, words] { return inject(*scope, *words).map([] { return 0; }); }));
}

}  // namespace urxe::cli
