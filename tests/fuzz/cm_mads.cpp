// CM MADs into live listeners and connections: the manager's own, damaged, and any bytes at all.
#include "tests/fuzz/cm_scene.h"

using namespace urxe;
using namespace urxe::fuzz;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    CmScene scene;
    for (Input input(data, size); !input.empty();) {
        switch (input.get() % 8) {
            case 0: scene.run_for(std::chrono::seconds(input.get() % 32)); break;
            case 1: scene.lose_all(); break;
            case 2: scene.receive(input.take(input.get<std::uint16_t>() % 300)); break;
            case 3:
            case 4: scene.command(input); break;
            default:
                std::vector<std::byte> mad = scene.sent()[input.get() % scene.sent().size()];
                input.damage(mad);
                scene.receive(mad);
        }
    }
    scene.finish();
    return 0;
}
