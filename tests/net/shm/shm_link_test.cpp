// Two links, joined as the broker would join them.
#include "net/shm/shm_link.h"

#include "net/os/mapping.h"
#include "tests/catch.h"
#include "tests/net/shm/messages.h"

#include <sys/eventfd.h>

#include <thread>

namespace urxe::test {
namespace {

struct Side {
    Side(std::uint32_t number, ShmLink::Offer offer)
        : id(static_cast<broker::ClientId>(number)),
          link(std::move(offer), doorbell.get(), counters) {}

    [[nodiscard]] broker::Peer as_peer() const { return {id, Fd(dup(doorbell.get()))}; }

    // False if a wake-up was lost.
    bool sleep() {
        constexpr int patience_ms = 30'000;
        std::vector<pollfd> descriptors;
        return !link.prepare_to_sleep(descriptors) ||
               poll(descriptors.data(), descriptors.size(), patience_ms) > 0;
    }

    broker::ClientId id;
    Fd doorbell{eventfd(0, EFD_NONBLOCK)};
    Counters counters;
    ShmLink link;
};

struct Joined {
    Result<broker::Peer> offer(Block block, const Fd& memory) {
        if (block != owned.block()) {
            return fail(ESRCH, "nobody has that block");
        }
        URXE_TRY(consumer.link.accept(producer.as_peer(), memory));
        return consumer.as_peer();
    }

    Qpn owned{0x100000};
    Side producer{1, [this](Block block, const Fd& memory) { return offer(block, memory); }};
    Side consumer{2, nullptr};
    std::shared_ptr<Path> path = producer.link.path_to({}, owned).value();
    Checker checker;
};

TEST_CASE_METHOD(Joined, "Two threads that sleep whenever they can lose no wake-up") {
    constexpr std::uint32_t total = 6000;
    bool producer_woke = true;
    std::thread sender([&] {
        for (std::uint32_t number = 0; number < total && producer_woke; ++number) {
            // Stretches of small messages, which empty the ring, and of large ones, which fill it.
            const std::uint32_t size = number / 500 % 2 == 0 ? number % 40 : max_burst_bytes;
            while (producer_woke && !path->has_room(size)) {
                producer_woke = producer.sleep();
            }
            path->send({}, Message(number, size).burst);
            producer.link.flush();
        }
    });
    while (checker.count < total && (consumer.link.poll(checker) || consumer.sleep())) {
    }
    sender.join();
    CHECK(producer_woke);
    CHECK(checker.count == total);
    CHECK(checker.wrong == 0);
}

TEST_CASE_METHOD(Joined, "A ring that has long been quiet is still heard") {
    for (int polls = 0; polls < 10'000; ++polls) {
        consumer.link.poll(checker);
    }
    path->send({}, Message(0, 100).burst);
    producer.link.flush();
    CHECK(consumer.link.poll(checker));
}

TEST_CASE_METHOD(Joined, "All that a process sent before its end is delivered") {
    std::uint32_t sent = 0;
    while (path->has_room(100)) {
        path->send({}, Message(sent++, 100).burst);
    }
    producer.link.flush();
    consumer.link.drop(producer.id, checker);
    CHECK(checker.count == sent);
    CHECK(checker.wrong == 0);
    CHECK_FALSE(consumer.link.has_producers());
}

TEST_CASE_METHOD(Joined, "A path to a process that is gone waits for nothing, and is replaced") {
    while (path->has_room(100)) {
        path->send({}, Message(0, 100).burst);
    }
    const std::uint64_t position = path->position();
    CHECK(path->is_unread(position));
    producer.link.drop(consumer.id, checker);
    CHECK(path->is_broken());
    CHECK_FALSE(path->is_unread(position));
    CHECK(path->has_room(100));
    CHECK_FALSE(producer.link.path_to({}, owned).value()->is_broken());
}

TEST_CASE_METHOD(Joined, "What is sent to a block without an owner is dropped and counted") {
    producer.link.path_to({}, Qpn(0x200000)).value()->send({}, Message(0, 1).burst);
    CHECK(producer.counters[Counter::drop_no_peer] == 1);
}

TEST_CASE_METHOD(Joined, "A datagram that finds its ring full is dropped and counted") {
    while (path->has_room(100)) {
        path->send({}, Message(0, 100).burst);
    }
    CHECK(path->has_room_for_datagram(100));
    path->send({}, Message(0, 100).burst);
    CHECK(producer.counters[Counter::drop_link_full] == 1);
}

TEST_CASE_METHOD(Joined, "Memory that is too small for a ring is refused") {
    CHECK_FALSE(
        consumer.link.accept(producer.as_peer(), create_shared_memory("small", 4096).value()));
}

}  // namespace
}  // namespace urxe::test
