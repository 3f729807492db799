// The engine on a real private broker: its life, and its lock under threads and forks.
#include "net/engine/engine.h"

#include "net/control/control.h"
#include "tests/catch.h"

#include <sys/wait.h>

#include <atomic>
#include <filesystem>
#include <thread>

namespace urxe {
namespace {

struct PrivateDevice {
    ~PrivateDevice() { remove(); }

    void remove() const {
        static_cast<void>(
            broker::Control::connect(instance).and_then(&broker::Control::remove_device));
    }

    std::string instance = fmt::format("engine-test-{}", getpid());
    Options options{.device = {.instance = instance}};
};

bool is_present(Engine& engine) {
    return Engine::Guard(engine).device().check_present().has_value();
}

std::ptrdiff_t count_descriptors() {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

TEST_CASE_METHOD(PrivateDevice,
                 "A process has one engine for a device, which leaves no descriptor behind") {
    const std::ptrdiff_t before = count_descriptors();
    {
        const auto engine = Engine::acquire(options).value();
        CHECK(Engine::acquire(options).value() == engine);
        CHECK(count_descriptors() > before);
    }
    CHECK(count_descriptors() == before);
}

TEST_CASE_METHOD(PrivateDevice, "Two devices have an engine each, and one outlives the other") {
    const std::string second = instance + "-second";
    const PrivateDevice other{.instance = second};
    const auto engine = Engine::acquire(options).value();
    const auto others = Engine::acquire(other.options).value();
    CHECK(others->info().guid != engine->info().guid);
    other.remove();
    Engine::settle_all();
    CHECK(is_present(*engine));
    CHECK(Engine::acquire(options).value() == engine);
}

TEST_CASE_METHOD(PrivateDevice, "An idle engine notices its device's removal, and is replaced") {
    const auto engine = Engine::acquire(options).value();
    remove();
    for (int tries = 0; tries < 30'000 && is_present(*engine); ++tries) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    REQUIRE_FALSE(is_present(*engine));
    const auto next = Engine::acquire(options).value();
    CHECK(next != engine);
    CHECK(is_present(*next));
}

TEST_CASE_METHOD(PrivateDevice, "Threads may acquire, settle and release the engine at once") {
    std::atomic<int> successes = 0;
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
        thread = std::jthread([&] {
            for (int round = 0; round < 50; ++round) {
                if (const auto engine = Engine::acquire(options); engine && is_present(**engine)) {
                    ++successes;
                }
                Engine::settle_all();
            }
        });
    }
    threads.clear();
    CHECK(successes == 200);
}

TEST_CASE_METHOD(PrivateDevice, "A hook that interrupts a verb leaves the engine and errno alone") {
    const auto engine = Engine::acquire(options).value();
    const Engine::Guard guard(*engine);
    errno = EDOM;
    Engine::settle_all();
    const int after = errno;
    CHECK(after == EDOM);
}

TEST_CASE_METHOD(PrivateDevice, "A child that is forked beside a busy thread inherits no lock") {
    const auto engine = Engine::acquire(options).value();
    const std::jthread busy([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            Engine::Guard(*engine).settle();
            std::this_thread::yield();
        }
    });
    for (int round = 0; round < 20; ++round) {
        const pid_t child = fork();
        if (child == 0) {
            Engine::settle_all();
            _exit(engine->is_inherited() ? 0 : 1);
        }
        int status = -1;
        waitpid(child, &status, 0);
        CHECK(status == 0);
    }
    CHECK_FALSE(engine->is_inherited());
    CHECK(is_present(*engine));
}

}  // namespace
}  // namespace urxe
