#include "net/tap/fault_spec.h"

#include "base/words.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <vector>

namespace urxe {
namespace {

using namespace std::chrono_literals;

constexpr Duration max_delay = 10s;

struct Chance {
    std::string_view key;
    double FaultSpec::* percent;
};

constexpr std::array chances = {Chance{"loss", &FaultSpec::loss}, Chance{"dup", &FaultSpec::dup},
                                Chance{"reorder", &FaultSpec::reorder},
                                Chance{"corrupt", &FaultSpec::corrupt}};

struct Unit {
    std::string_view name;
    Duration length;
};

constexpr std::array units = {Unit{"s", 1s}, Unit{"ms", 1ms}, Unit{"us", 1us}, Unit{"ns", 1ns}};

struct RateUnit {
    std::string_view name;
    std::uint64_t bits;
};

constexpr std::array rate_units = {RateUnit{"Gbit", 1'000'000'000}, RateUnit{"Mbit", 1'000'000},
                                   RateUnit{"kbit", 1'000}, RateUnit{"bit", 1}};

// A number followed by `unit` and nothing else. Zero needs none.
template <class Number>
std::optional<Number> parse_number(std::string_view text, std::string_view unit) {
    Number number{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    const std::string rest = lower_case(text.substr(end - text.data()));
    if (error != std::errc() || (rest != unit && (!rest.empty() || number != 0))) {
        return std::nullopt;
    }
    return number;
}

// These three are false for a NaN.
bool is_percentage(double number) {
    return number >= 0 && number <= 100;
}

bool is_delay(std::chrono::duration<double, std::nano> delay) {
    return delay.count() >= 0 && delay <= max_delay;
}

bool is_rate(double bits) {
    return bits == 0 || (bits >= 1e3 && bits <= 1e12);
}

Result<std::uint64_t> parse_rate(std::string_view text) {
    for (const RateUnit& unit : rate_units) {
        const std::optional<double> count = parse_number<double>(text, lower_case(unit.name));
        if (const double bits = count.value_or(-1) * static_cast<double>(unit.bits);
            is_rate(bits)) {
            return static_cast<std::uint64_t>(std::llround(bits));
        }
    }
    return fail(EINVAL,
                "fault rate is '{}'; give 1kbit to 1000Gbit in kbit, Mbit or Gbit, such as 1Gbit",
                text);
}

Result<Duration> parse_delay(std::string_view text) {
    for (const Unit& unit : units) {
        const std::optional<double> count = parse_number<double>(text, unit.name);
        if (count && is_delay(*count * unit.length)) {
            return std::chrono::round<Duration>(*count * unit.length);
        }
    }
    return fail(EINVAL, "fault delay is '{}'; give up to 10s in ns, us, ms or s, such as 200us",
                text);
}

Status set(FaultSpec& spec, std::string_view given_key, std::string_view value) {
    const std::string key = lower_case(given_key);
    if (const auto* chance = std::ranges::find(chances, key, &Chance::key);
        chance != chances.end()) {
        const std::optional<double> percent = parse_number<double>(value, "%");
        if (!percent || !is_percentage(*percent)) {
            return fail(EINVAL, "fault {} is '{}'; give 0% to 100%, such as 0.5%", key, value);
        }
        spec.*chance->percent = *percent;
        return {};
    }
    if (key == "delay") {
        return parse_delay(value).map([&](Duration delay) { spec.delay = delay; });
    }
    if (key == "rate") {
        return parse_rate(value).map([&](std::uint64_t rate) { spec.rate = rate; });
    }
    if (key == "peer") {
        spec.peer = Gid::parse(std::string(value)).value_or(Gid{});
        if (spec.peer.is_zero() || spec.peer == Gid::parse("0.0.0.0")) {
            return fail(EINVAL, "fault peer is '{}'; give an IP address, such as 127.0.0.3", value);
        }
        return {};
    }
    if (key == "seed") {
        const std::optional<std::uint64_t> seed = parse_number<std::uint64_t>(value, "");
        if (!seed) {
            return fail(EINVAL, "fault seed is '{}'; give a whole number, such as 7", value);
        }
        spec.seed = *seed;
        return {};
    }
    return fail(EINVAL,
                "unknown fault '{}'; use loss, dup, reorder, corrupt, delay, rate, peer or seed",
                given_key);
}

}  // namespace

Result<FaultSpec> FaultSpec::parse(std::string_view text) {
    FaultSpec spec;
    if (text.empty() || lower_case(text) == "none") {
        return spec;
    }
    std::vector<std::string> seen;
    for (std::size_t start = 0; start <= text.size();) {
        const std::string_view item = text.substr(start, text.find(',', start) - start);
        start += item.size() + 1;
        const std::string_view key = item.substr(0, item.find('='));
        URXE_TRY(set(spec, key, item.substr(std::min(key.size() + 1, item.size()))));
        if (std::ranges::find(seen, lower_case(key)) != seen.end()) {
            return fail(EINVAL, "fault {} is given twice", key);
        }
        seen.push_back(lower_case(key));
    }
    return spec;
}

std::string FaultSpec::to_string() const {
    std::string text;
    for (const Chance& chance : chances) {
        if (this->*chance.percent != 0) {
            text += fmt::format(",{}={}%", chance.key, this->*chance.percent);
        }
    }
    if (delay != 0ns) {
        const Unit& unit = *std::ranges::find(
            units, 0ns, [this](const Unit& each) { return delay % each.length; });
        text += fmt::format(",delay={}{}", delay / unit.length, unit.name);
    }
    if (rate != 0) {
        const RateUnit& unit = *std::ranges::find(
            rate_units, 0U, [this](const RateUnit& each) { return rate % each.bits; });
        text += fmt::format(",rate={}{}", rate / unit.bits, unit.name);
    }
    if (!peer.is_zero()) {
        text += fmt::format(",peer={}", peer);
    }
    if (seed != 0) {
        text += fmt::format(",seed={}", seed);
    }
    return text.empty() ? "none" : text.substr(1);
}

Status FaultSpec::validate() const {
    const auto is_valid = [this](const Chance& chance) {
        return is_percentage(this->*chance.percent);
    };
    if (!std::ranges::all_of(chances, is_valid) || !is_delay(delay) ||
        !is_rate(static_cast<double>(rate))) {
        return fail(EINVAL, "faults {} are out of range", to_string());
    }
    return {};
}

}  // namespace urxe
