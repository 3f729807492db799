// Shards that are joined by one segment, with the allocator that a broker would have for it.
#include "net/shm/shm_link.h"

#include "net/shm/allocator.h"
#include "tests/catch.h"
#include "tests/net/shm/messages.h"

#include <sys/stat.h>

#include <deque>
#include <thread>

namespace urxe::test {
namespace {

using namespace std::chrono_literals;

struct Side {
    Side(shm::Allocator& allocator, const shm::Segment& segment, Block first, const Time& now)
        : block(first),
          id(allocator.assign(first, first).map([&] { return *segment.owner_of(first); }).value()),
          area(segment.map_area(id.area).value()),
          link(segment, id, *area, counters, [&now] { return now; }) {}

    // False if a wake-up was lost.
    bool sleep() {
        shm::ShardPage& page = area->page;
        const Time give_up = std::chrono::steady_clock::now() + 30s;
        const std::uint32_t wakeups = page.wakeups;
        page.is_asleep = 1;
        if (link.prepare_to_sleep()) {
            futex_wait(page.wakeups, wakeups, FutexScope::shared, give_up);
        }
        page.is_asleep = 0;
        return std::chrono::steady_clock::now() < give_up;
    }

    Block block;
    shm::ShardId id;
    shm::Mapped<shm::ShardArea> area;
    Counters counters;
    ShmLink link;
};

struct Joined {
    Side& add_side() {
        const auto block = static_cast<Block>(100 + sides.size());
        return sides.emplace_back(*allocator, segment, block, now);
    }
    // Returns how many messages that took.
    std::uint32_t fill(std::uint32_t size = 100) {
        std::uint32_t sent = 0;
        while (path->has_room(size)) {
            path->send({}, Message(sent++, size).burst);
        }
        producer.link.flush();
        return sent;
    }
    [[nodiscard]] std::int64_t kib_in_use() const {
        struct stat status{};
        fstat(allocator->file().get(), &status);
        return status.st_blocks / 2;
    }

    Time now{1s};
    std::unique_ptr<shm::Allocator> allocator = shm::Allocator::create().value();
    shm::Segment segment = shm::Segment::open(allocator->file()).value();
    std::deque<Side> sides;
    Side& producer = add_side();
    Side& consumer = add_side();
    std::shared_ptr<Path> path = producer.link.path_to(consumer.id).value();
    Checker checker;
};

TEST_CASE_METHOD(Joined, "Two threads that sleep whenever they can lose no wake-up") {
    constexpr std::uint32_t total = 6000;
    bool producer_woke = true;
    std::thread sender([&] {
        Checker nothing;
        for (std::uint32_t number = 0; number < total && producer_woke; ++number) {
            // Stretches of small messages, which empty the ring, and of large ones, which fill it.
            const std::uint32_t size = number / 500 % 2 == 0 ? number % 40 : max_burst_bytes;
            while (producer_woke && !path->has_room(size)) {
                producer_woke = producer.link.poll(nothing) || producer.sleep();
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

TEST_CASE_METHOD(Joined, "One poll finds the one ring among a hundred quiet ones that has input") {
    std::vector<std::shared_ptr<Path>> paths;
    const auto send_from = [&](std::size_t index) {
        paths[index]->send({}, Message(checker.count, 100).burst);
        sides[index + 2].link.flush();
    };
    for (std::size_t index = 0; index < 100; ++index) {
        paths.push_back(add_side().link.path_to(consumer.id).value());
        send_from(index);
        consumer.link.poll(checker);
    }
    for (const std::size_t index : {99, 0, 63}) {
        for (int polls = 0; polls < 5000; ++polls) {
            consumer.link.poll(checker);
        }
        send_from(index);
        consumer.link.poll(checker);
        CHECK(checker.last_header.psn + 1 == Psn(checker.count));
    }
    CHECK(checker.count == 103);
    CHECK(checker.wrong == 0);
}

TEST_CASE_METHOD(Joined,
                 "All that a process sent before its end is delivered, whoever comes after it") {
    const std::uint32_t sent = fill(5000);
    allocator->retire(producer.block);
    CHECK(add_side().id.area != producer.id.area);
    consumer.link.poll(checker);
    CHECK(checker.count == sent);
    CHECK(checker.wrong == 0);
    CHECK_FALSE(consumer.link.has_producers());
    CHECK(add_side().id.area == producer.id.area);
}

TEST_CASE_METHOD(Joined,
                 "The next owner of an area starts afresh with a peer that has missed the change") {
    fill();
    consumer.link.drain(checker);
    allocator->retire(producer.block);
    Side& next = add_side();
    REQUIRE(next.id.area == producer.id.area);
    const std::uint32_t before = checker.count;
    next.link.path_to(consumer.id).value()->send({}, Message(before, 5000).burst);
    next.link.flush();
    consumer.link.drain(checker);
    CHECK(checker.count == before + 1);
    CHECK(checker.wrong == 0);
}

TEST_CASE_METHOD(Joined, "An area is not given away while its process holds it") {
    REQUIRE(segment.hold(producer.id.area));
    CHECK(allocator->is_held(producer.block));
    allocator->retire(producer.block);
    CHECK(add_side().id.area != producer.id.area);
    segment.let_go(producer.id.area);
    CHECK(add_side().id.area == producer.id.area);
}

TEST_CASE_METHOD(Joined,
                 "A path to a process that is gone waits for nothing, and counts its drops") {
    fill();
    const std::uint64_t position = path->position();
    CHECK(path->is_unread(position));
    allocator->retire(consumer.block);
    producer.link.poll(checker);
    CHECK(path->is_broken());
    CHECK_FALSE(path->is_unread(position));
    CHECK(path->has_room(100));
    path->send({}, Message(0, 1).burst);
    CHECK(producer.counters[Counter::drop_no_peer] == 1);
    CHECK(producer.link.path_to(consumer.id).value() == nullptr);
    CHECK_FALSE(segment.owner_of(consumer.block));
    CHECK(segment.was_ever_owned(consumer.block));
}

TEST_CASE_METHOD(Joined, "The memory of processes that have gone is given back") {
    const std::int64_t before = kib_in_use();
    fill(max_burst_bytes);
    CHECK(kib_in_use() >= before + 512);
    allocator->retire(consumer.block);
    allocator->retire(producer.block);
    CHECK(kib_in_use() <= before);
}

TEST_CASE_METHOD(Joined,
                 "A datagram waits for a slow receiver, and is dropped once that has stalled") {
    // Until it may be dropped, or for at most that long.
    const auto wait = [&](Duration longest) {
        const Time start = now;
        while (!path->has_room_for_datagram(100) && now - start < longest) {
            REQUIRE(producer.link.prepare_to_sleep());
            now = producer.link.deadline();
        }
        return now - start;
    };
    for (int round = 0; round < 3; ++round) {
        fill();
        CHECK(wait(400ms) == 400ms);
        now += 1min;  // as when the whole job is stopped
        CHECK_FALSE(path->has_room_for_datagram(100));
        consumer.link.poll(checker);
        producer.link.poll(checker);
    }
    fill();
    CHECK(wait(1min) == shm::longest_datagram_stall);
    path->send({}, Message(0, 100).burst);
    CHECK(producer.counters[Counter::drop_link_full] == 1);
}

TEST_CASE_METHOD(Joined, "An ACK that finds no room leaves when there is some") {
    const std::uint32_t sent = fill(0);
    path->send({}, {{.operation = Operation::acknowledge, .psn = Psn(sent)}});
    producer.link.flush();
    CHECK(producer.link.is_holding());
    consumer.link.drain(checker);
    producer.link.flush();
    consumer.link.drain(checker);
    CHECK(checker.last_header.operation == Operation::acknowledge);
    CHECK_FALSE(producer.link.is_holding());
}

TEST_CASE_METHOD(Joined, "The broker finds the ACKs that a process noted and did not confirm") {
    const auto acks = segment.map_acks(producer.id.area).value();
    AckEpoch& epoch = producer.area->page.ack_epoch;
    for (const std::uint32_t index : {3, 4, 5}) {
        (*acks)[index].connect({}, Service::rc, Qpn(0x700 + index));
    }
    (*acks)[3].note(Psn(30), 1, epoch);
    ++epoch;
    (*acks)[4].note(Psn(40), 2, epoch);

    const auto successor = shm::Allocator::adopt(Fd(dup(allocator->file().get()))).value();
    CHECK(successor->blocks() == std::vector{producer.block, consumer.block});
    const std::vector<LastAck> owed = successor->retire(producer.block);
    REQUIRE(owed.size() == 1);
    CHECK(owed[0].header.source == Qpn(100 << block_shift | 4));
    CHECK(owed[0].header.destination == Qpn(0x704));
    CHECK(owed[0].header.psn == Psn(40));
}

}  // namespace
}  // namespace urxe::test
