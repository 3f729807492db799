// What people write: faults, limits, paths of groups and the configuration file. What is taken
// must read the same when urxe has written it out again.
#include "net/tap/fault_spec.h"
#include "tests/sim/must.h"
#include "tools/urxe/launch/config_file.h"

using namespace urxe;

namespace {

template <class Spec>
void round_trip(std::string_view text) {
    if (const auto spec = Spec::parse(text)) {
        const std::string written = spec->to_string();
        const auto again = Spec::parse(written);
        sim::expect(again && *again == *spec, "'{}' is written as '{}'", text, written);
    }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    round_trip<FaultSpec>(text);
    round_trip<Limits>(text);
    if (const auto path = normalise_group_path(text)) {
        sim::expect(normalise_group_path(*path).value_or("") == *path, "'{}' changes twice", text);
    }
    cli::Settings settings;
    std::ignore = cli::apply_config_text(settings, text, "config.toml");
    return 0;
}
