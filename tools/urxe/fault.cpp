// `urxe fault`: breaks the running device on purpose.
#include "base/words.h"
#include "tools/urxe/commands.h"
#include "tools/urxe/inspect/device.h"

#include <algorithm>
#include <charconv>

namespace urxe::cli {
namespace {

using broker::Control;
using Words = std::vector<std::string>;

constexpr const char* forms =
    "SPEC (loss=1%,delay=200us, or none) | port down | port up | qp QPN | create TYPE N";

Result<Control> connect() {
    return Control::connect(chosen_instance());
}

// Decimal, or hexadecimal after "0x".
std::optional<std::uint64_t> parse_number(std::string_view text) {
    const bool is_hex = text.starts_with("0x") || text.starts_with("0X");
    text.remove_prefix(is_hex ? 2 : 0);
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number, is_hex ? 16 : 10);
    return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

Status damage_packets(const std::string& text) {
    Result<FaultSpec> spec = FaultSpec::parse(text);
    URXE_TRY(spec);
    return connect().and_then([&](Control&& control) { return control.set_packet_faults(*spec); });
}

Status switch_port(const std::string& state) {
    const bool is_down = lower_case(state) == "down";
    if (!is_down && lower_case(state) != "up") {
        return fail(EINVAL, "the port can go down or up, not '{}'", state);
    }
    return connect().and_then([&](Control&& control) { return control.hold_port_down(is_down); });
}

// The broker knows only which process the number belongs to.
Status check_exists(Qpn qp) {
    auto processes = connect().and_then([](Control&& control) { return control.processes(); });
    URXE_TRY(processes);
    const auto may_have_it = [qp](const broker::ProcessStatus& process) {
        return !process.answered || std::ranges::count(process.qps, qp, &QpReport::number) != 0;
    };
    if (std::ranges::none_of(*processes, may_have_it)) {
        return fail(ENOENT, "there is no QP {}; `urxe status` lists them", qp);
    }
    return {};
}

Status fail_qp(const std::string& text) {
    const std::optional<std::uint64_t> number = parse_number(text);
    if (!number || *number > mask24) {
        return fail(EINVAL, "'{}' is not a QP number, such as 0x4001", text);
    }
    const Qpn qp(static_cast<std::uint32_t>(*number));
    URXE_TRY(check_exists(qp));
    return connect().and_then([qp](Control&& control) { return control.fail_qp(qp); });
}

Status fail_creation(const std::string& type, const std::string& count) {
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
    return connect().and_then(
        [&](Control&& control) { return control.fail_creation(kind->kind, *nth); });
}

Status inject(const Words& words) {
    const auto is = [&](std::string_view verb, std::size_t size) {
        return words.size() == size && lower_case(words[0]) == verb;
    };
    if (is("port", 2)) {
        return switch_port(words[1]);
    }
    if (is("qp", 2)) {
        return fail_qp(words[1]);
    }
    if (is("create", 3)) {
        return fail_creation(words[1], words[2]);
    }
    if (is("none", 1) || (words.size() == 1 && words[0].find('=') != std::string::npos)) {
        return damage_packets(words[0]);
    }
    return fail(EINVAL, "`urxe fault` takes {}", forms);
}

}  // namespace

void add_fault(Command urxe) {
    auto words = std::make_shared<Words>();
    urxe.add("fault", "Break the running device on purpose")
        .list("FAULT", *words, forms)
        .action([words] { return inject(*words).map([] { return 0; }); });
}

}  // namespace urxe::cli
