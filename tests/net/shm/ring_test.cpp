// One ring, with both of its ends in one thread.
#include "net/shm/ring.h"

#include "tests/catch.h"
#include "tests/net/shm/messages.h"

#include <random>

namespace urxe::test {
namespace {

struct Ends {
    void write(std::uint32_t size, const Route& route = {}) {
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

    std::unique_ptr<shm::Ring> ring = std::make_unique<shm::Ring>();
    Counters counters;
    shm::RingWriter writer{*ring};
    shm::RingReader reader{*ring, counters};
    Checker checker;
    std::uint32_t written = 0;
};

TEST_CASE_METHOD(Ends, "Bursts of every size arrive in order, many times around the ring") {
    std::minstd_rand dice(1);
    while (written < 5 * shm::Ring::slot_count) {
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
    CHECK_FALSE(reader.prepare_to_sleep());
    read_all();
    CHECK(reader.prepare_to_sleep());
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

TEST_CASE_METHOD(Ends, "A record that claims more than a burst can hold is dropped") {
    write(100);
    std::ignore = writer.publish();
    ring->slot(writer.position() - 1).record.size = ~0U;
    read_all();
    CHECK(counters[Counter::drop_malformed] == 1);
    CHECK(checker.count == 0);
}

}  // namespace
}  // namespace urxe::test
