// The rdma_cm commands of a program, as the broker gets them.
#include "tests/fuzz/cm_scene.h"

using namespace urxe;
using namespace urxe::fuzz;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    CmScene scene;
    for (Input input(data, size); !input.empty();) {
        const std::uint8_t step = input.get();
        if (step < 224) {
            scene.run_for(std::chrono::seconds(step < 200 ? 0 : step - 200));
        } else if (step >= 248) {
            scene.lose_all();
        }
        scene.command(input);
    }
    scene.finish();
    return 0;
}
