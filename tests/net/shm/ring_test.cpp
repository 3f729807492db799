// Rings, with both of their ends in one thread.
#include "net/shm/ring_reader.h"
#include "net/shm/ring_writer.h"
#include "tests/catch.h"
#include "tests/net/shm/messages.h"

#include <deque>
#include <random>

namespace urxe::test {
namespace {

struct OwnPool {
    std::unique_ptr<shm::PayloadPool> memory = std::make_unique_for_overwrite<shm::PayloadPool>();
    shm::Chunks chunks{*memory};
};

struct Ends {
    explicit Ends(std::shared_ptr<OwnPool> shared = std::make_shared<OwnPool>())
        : pool(std::move(shared)) {}

    void write(std::uint32_t size, const Route& route = {}) {
        REQUIRE(writer.has_room(size));
        writer.write(route, Message(written++, size).burst);
    }
    void fill(std::uint32_t size) {
        while (writer.has_room(size)) {
            write(size);
        }
    }
    // Says whether the producer was to be woken.
    bool read_all() {
        std::ignore = writer.publish();
        bool wakes = false;
        while (reader.has_input()) {
            wakes = reader.read(checker) || wakes;
        }
        return wakes;
    }

    std::shared_ptr<OwnPool> pool;
    std::unique_ptr<shm::RingMemory> ring = std::make_unique<shm::RingMemory>();
    Counters counters;
    shm::RingWriter writer{*ring, 1, pool->chunks};
    shm::RingReader reader{*ring, 1, *pool->memory, counters};
    Checker checker;
    std::uint32_t written = 0;
};

TEST_CASE_METHOD(Ends, "Bursts of every size arrive in order, many times around the ring") {
    std::minstd_rand dice(1);
    while (written < 20 * shm::RingMemory::slot_count) {
        const auto size =
            static_cast<std::uint32_t>(dice() % ((max_burst_bytes >> dice() % 14) + 1));
        if (!writer.has_room(size)) {
            read_all();
            REQUIRE(writer.has_room(size));
        }
        write(size);
    }
    read_all();
    CHECK(checker.count == written);
    CHECK(checker.wrong == 0);
}

TEST_CASE_METHOD(Ends, "A burst keeps its header and its route") {
    const Route route{.flow_label = 5, .hop_limit = 3};
    const Header atomic{.operation = Operation::compare_swap,
                        .ack_request = true,
                        .destination = Qpn(0x123456),
                        .address = 0x1122334455667788,
                        .rkey = MemoryKey(0x99aabbcc),
                        .swap_add = ~std::uint64_t{1},
                        .compare = 2};
    const Header carrier{.syndrome = Syndrome::ack(), .acknowledged = Psn(0xabcdef)};
    const Header header = GENERATE_COPY(atomic, carrier);
    writer.write(route, {header, {}});
    read_all();
    CHECK(checker.last_header == header);
    CHECK(checker.last_route == route);
}

TEST_CASE_METHOD(Ends, "A full ring has overwritten nothing, and still takes an ACK") {
    const std::uint32_t size = GENERATE(1U, 17U, 5000U, max_burst_bytes);
    fill(size);
    REQUIRE(writer.has_room(0));
    fill(0);
    read_all();
    CHECK(checker.count == written);
    CHECK(checker.wrong == 0);
    CHECK(writer.has_room(size));
}

TEST_CASE_METHOD(Ends, "A consumer is woken once, and only after it has asked") {
    write(1);
    CHECK(writer.publish());
    write(1);
    CHECK_FALSE(writer.publish());
    CHECK_FALSE(reader.prepare_to_wait());
    read_all();
    CHECK(reader.prepare_to_wait());
    write(1);
    CHECK(writer.publish());
}

TEST_CASE_METHOD(Ends, "A producer is woken for room, unless that came before it slept") {
    fill(1);
    CHECK(writer.prepare_to_wait());
    CHECK(read_all());
    fill(1);
    CHECK_FALSE(read_all());
    CHECK_FALSE(writer.prepare_to_wait());
}

TEST_CASE_METHOD(Ends, "A producer can tell what its consumer has yet to read") {
    write(100);
    const std::uint32_t position = writer.position();
    CHECK(writer.is_unread(position));
    read_all();
    write(100);
    CHECK_FALSE(writer.is_unread(position));
}

TEST_CASE_METHOD(Ends, "A malformed burst is counted, and those after it keep their own bytes") {
    Message bad(77, 5000);
    Route route;
    SECTION("too few packets") {
        bad.burst.header.packets = 1;
    }
    SECTION("a read with a payload") {
        bad.burst.header.operation = Operation::read;
    }
    SECTION("an unknown operation") {
        bad.burst.header.operation = static_cast<Operation>(15);
    }
    SECTION("a datagram of two packets") {
        bad.burst.header.service = Service::ud;
    }
    SECTION("a route that no IP header can hold") {
        route.flow_label = 1U << 20;
    }
    writer.write(route, bad.burst);
    write(5000);
    read_all();
    CHECK(counters[Counter::drop_malformed] == 1);
    CHECK(checker.count == 1);
    CHECK(checker.wrong == 0);
}

TEST_CASE_METHOD(Ends, "A record whose payload would lie outside the ring is dropped") {
    write(100);
    std::ignore = writer.publish();
    shm::Record& record = ring->slot(writer.position() - 1).record;
    SECTION("by its size") {
        record.size = GENERATE(~0U, shm::RingMemory::data_bytes + 1);
    }
    SECTION("by its offset") {
        record.body.data.fill(std::byte{0xff});
    }
    read_all();
    CHECK(counters[Counter::drop_malformed] == 1);
    CHECK(checker.count == 0);
}

TEST_CASE_METHOD(Ends,
                 "A ring that has passed to other shards shows neither pair the other's bursts") {
    fill(1);
    std::ignore = writer.publish();
    shm::RingWriter next_writer(*ring, 2, pool->chunks);
    shm::RingReader next_reader(*ring, 2, *pool->memory, counters);
    CHECK_FALSE(next_reader.has_input());
    next_writer.write({}, Message(0, 100).burst);
    std::ignore = next_writer.publish();
    CHECK_FALSE(reader.has_input());
    CHECK(next_reader.has_input());
}

TEST_CASE_METHOD(Ends,
                 "Stopped peers that hold the whole pool slow another down, and do not stop it") {
    std::deque<Ends> stopped;
    while (writer.burst_limit() == max_burst_bytes) {
        stopped.emplace_back(pool).fill(max_burst_bytes);
    }
    CHECK(stopped.size() > shm::PayloadPool::chunk_count / shm::Chunks::most_for_a_ring);
    for (int round = 0; round < 3; ++round) {
        fill(writer.burst_limit());
        read_all();
    }
    CHECK(checker.count == 3);

    for (Ends& peer : stopped) {
        peer.read_all();
        CHECK(peer.checker.wrong == 0);
    }
    CHECK(writer.burst_limit() == max_burst_bytes);
    fill(max_burst_bytes);
    CHECK(written == 3 + shm::Chunks::most_for_a_ring);
    read_all();
    CHECK(checker.wrong == 0);
}

}  // namespace
}  // namespace urxe::test
