// The requests of a broker's clients, served by a live broker.
#include "net/os/files.h"
#include "tests/fuzz/broker_scene.h"
#include "tests/sim/must.h"
#include "tools/broker/runtime_directory.h"

#include <cstdlib>

using namespace urxe;
using namespace urxe::broker;
using namespace urxe::fuzz;

namespace {

struct Surroundings {
    Surroundings() { setenv("URXE_LOG", "error", 0); }
    ~Surroundings() { remove_tree(directory.path()); }

    RuntimeDirectory directory = RuntimeDirectory::create().value();
};

void play(Input input, const std::string& sysfs_root) {
    BrokerScene scene(sysfs_root);
    while (!input.empty()) {
        if (input.get() != 200) {
            scene.request(input);
        } else {
            scene.replace_client(input);
        }
    }
    scene.finish();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static const Surroundings surroundings;
    const std::size_t descriptors = list_directory("/proc/self/fd").size();
    play({data, size}, surroundings.directory.path());
    sim::expect(list_directory("/proc/self/fd").size() == descriptors, "a descriptor is left");
    return 0;
}
