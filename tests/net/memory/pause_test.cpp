// A pause takes every data path's lock, and never waits for ever.
#include "tests/catch.h"
#include "tests/net/memory/data_path.h"

#include <latch>
#include <mutex>

namespace urxe {
namespace {

TEST_CASE("A pause holds every member, and leaves alone one that its thread had before") {
    DataPath mine;
    DataPath other;
    const std::lock_guard guard(mine);
    {
        const Pause pause;
        CHECK(other.is_held_by_this_thread());
    }
    CHECK(mine.is_held_by_this_thread());
    CHECK_FALSE(other.is_held_by_this_thread());
}

TEST_CASE("A pause gives way to a thread that takes the locks in another order, or adds one") {
    DataPath first;
    DataPath second;
    std::latch has_second(1);
    const std::jthread rival([&] {
        const std::lock_guard outer(second);
        has_second.count_down();
        while (second.refusals == 0) {
            std::this_thread::yield();
        }
        const std::lock_guard inner(first);
        const DataPath third;
    });
    has_second.wait();
    const Pause pause;
    CHECK(first.is_held_by_this_thread());
    CHECK(second.is_held_by_this_thread());
}

TEST_CASE("A pause keeps a holder in the allocator, and does not wait for its lock") {
    DataPath path;
    std::latch is_inside(1);
    std::latch may_return(1);
    std::atomic<bool> is_paused = false;
    bool has_returned_in_pause = true;
    std::jthread holder([&] {
        const std::lock_guard guard(path);
        {
            const Pause::InAllocator mark;
            is_inside.count_down();
            may_return.wait();
        }
        has_returned_in_pause = is_paused;
    });
    is_inside.wait();
    {
        const Pause pause;
        is_paused = true;
        may_return.count_down();
        CHECK(path.refusals == 1);
        CHECK_FALSE(path.try_lock_for(std::chrono::milliseconds(20)));
        is_paused = false;
    }
    holder.join();
    CHECK_FALSE(has_returned_in_pause);
}

TEST_CASE("A pause goes on without a member whose holder waits for the pausing thread") {
    DataPath stuck;
    DataPath other;
    stuck.refuses_at_once = true;
    std::latch is_stuck(1);
    std::latch has_paused(1);
    const std::jthread holder([&] {
        const std::lock_guard guard(stuck);
        is_stuck.count_down();
        has_paused.wait();
    });
    is_stuck.wait();
    const Pause pause;
    CHECK(other.is_held_by_this_thread());
    CHECK_FALSE(stuck.is_held_by_this_thread());
    has_paused.count_down();
}

}  // namespace
}  // namespace urxe
