// Each handler of a reliable QP, with a past, an expected and a future packet.
#include "rxe/ah.h"
#include "rxe/memory/mw.h"
#include "rxe/transport/responder.h"
#include "tests/catch.h"
#include "tests/sim/fixtures.h"

using namespace urxe;
using namespace urxe::sim;

namespace {

using enum Operation;

constexpr Syndrome out_of_sequence = Syndrome::nak(Syndrome::Nak::psn_sequence_error);

std::string name_of(const Header& header) {
    static constexpr std::array operations{"send",         "write", "read", "swap", "add",
                                           "atomic_write", "flush", "data", "ack",  "original"};
    static constexpr std::array naks{"seq", "invalid", "access", "operational"};
    switch (header.operation == acknowledge ? header.syndrome.type() : Syndrome::Type::ack) {
        case Syndrome::Type::ack: return operations.at(static_cast<unsigned>(header.operation));
        case Syndrome::Type::rnr_nak: return "rnr";
        default: return naks.at(static_cast<unsigned>(header.syndrome.nak_code()));
    }
}

// "write 100-102, ack 100"
std::string text(const std::vector<Parcel>& parcels) {
    std::string all;
    for (const auto& [route, header, data] : parcels) {
        const std::uint32_t psn = header.psn.value();
        all += fmt::format("{}{} {}", all.empty() ? "" : ", ", name_of(header), psn);
        all += header.packets > 1 ? fmt::format("-{}", psn + header.packets - 1) : "";
        all += header.carries_ack() ? fmt::format(" with ack {}", header.acknowledged.value()) : "";
    }
    return all;
}

struct Script : Puppet {
    using Puppet::Puppet;

    Header request(Operation operation, std::uint32_t psn, std::uint32_t length = 8) {
        return {.operation = operation,
                .ack_request = true,
                .psn = Psn(psn),
                .mtu = 1024,
                .placement = placement_global,
                .address = memory.address(),
                .rkey = memory.at().key,
                .dma_length = length,
                .swap_add = 1};
    }
    static Header response(Operation operation, std::uint32_t psn,
                           Syndrome syndrome = Syndrome::ack()) {
        return {.operation = operation, .syndrome = syndrome, .psn = Psn(psn), .mtu = 1024};
    }
    std::string say(const Header& header, const std::string& data = {}) {
        return text(tell(header, data));
    }
    std::string post(ibv_wr_opcode opcode, std::size_t length, unsigned flags = 0) {
        end.post({opcode, {memory.sge(0, length)}, {}, IBV_SEND_SIGNALED | flags});
        return text(listen());
    }
    std::size_t completed() { return poll_all(end.send_cq).size(); }
};

}  // namespace

TEST_CASE_METHOD(Script, "A message is executed once: a repeat is acknowledged, a gap NAKed once") {
    const Operation operation = GENERATE(send, write);
    end.receive({memory.sge()});
    end.receive({memory.sge()});
    CHECK(say(request(operation, 100), "expected") == "ack 100");
    CHECK(say(request(operation, 100), "repeated") == "ack 100");
    CHECK(say(request(operation, 102), "too soon") == "seq 101");
    CHECK(say(request(operation, 103), "too soon").empty());
    CHECK(memory.data.starts_with("expected"));
    CHECK(poll_all(end.recv_cq).size() == (operation == send ? 1 : 0));
    CHECK(node.count(Counter::duplicate_request) == 1);
    CHECK(node.count(Counter::out_of_seq_request) == 2);

    CHECK(say(request(operation, 101), "the next") == "ack 101");
    CHECK(say(request(operation, 103), "too soon") == "seq 102");
}

TEST_CASE_METHOD(Script, "One ACK answers the messages that arrive together, and counts them") {
    for (const std::uint32_t psn : {100, 101, 102}) {
        inject(request(write, psn), "12345678");
    }
    const std::vector<Parcel> answers = listen();
    REQUIRE(text(answers) == "ack 102");
    CHECK(answers[0].header.msn == 3);
}

TEST_CASE_METHOD(Script,
                 "A message that asks for no ACK gets a later one's, or its own at the end") {
    Header unasking = request(write, 100);
    unasking.ack_request = false;
    CHECK(say(unasking, "unasking").empty());
    const bool is_followed = GENERATE(false, true);
    if (is_followed) {
        CHECK(say(request(write, 101), "a second") == "ack 101");
    }
    if (GENERATE(false, true)) {
        end.qp.enter_error();
    } else {
        node.shard().scheduler().unpark_all();
    }
    CHECK(text(listen()) == (is_followed ? "" : "ack 100"));
}

TEST_CASE_METHOD(Script, "Of several messages that leave together, only the last asks for an ACK") {
    end.qp.path().window().set_medium(Medium::lossy);
    const auto [last, key_change, expected] = GENERATE(table<ibv_wr_opcode, unsigned, std::string>(
        {{IBV_WR_RDMA_WRITE, 0, "nny"}, {IBV_WR_RDMA_READ, 0, "nyy"}, {IBV_WR_SEND, 1, "ny"}}));
    ibv_sge sge = memory.sge(0, 2048);
    end.post({IBV_WR_RDMA_WRITE, {sge}});
    end.post({IBV_WR_SEND, {sge}});
    sge.lkey ^= key_change;
    end.post({last, {sge}});
    std::string asked;
    for (const Parcel& parcel : listen()) {
        asked += parcel.header.last ? (parcel.header.ack_request ? "y" : "n") : "";
    }
    CHECK(asked == expected);
}

TEST_CASE_METHOD(Script, "Of a burst that is partly known, only the rest is executed") {
    Header header = request(write, 100, 2048);
    header.last = false;
    CHECK(say(header, std::string(1024, 'a')) == "ack 100");
    header.last = true;
    header.packets = 2;
    CHECK(say(header, std::string(2048, 'b')) == "ack 101");
    CHECK(memory.data.substr(1023, 2) == "ab");
}

TEST_CASE_METHOD(Script, "A repeated read is executed again, from any of its packets") {
    CHECK(say(request(read, 100, 3000)) == "data 100-102");
    memory.data.replace(0, 3, "new");
    const std::vector<Parcel> again = tell(request(read, 102, 3));
    REQUIRE(text(again) == "data 102");
    CHECK(again[0].data == "new");
    CHECK(say(request(read, 102, 3000)).empty());  // it would run past what was asked for
    CHECK(say(request(read, 104)) == "seq 103");
}

TEST_CASE_METHOD(Script, "The ACK for a repeated message names the last send or write") {
    const Operation message = GENERATE(send, write);
    const Operation other = GENERATE(read, fetch_add, compare_swap, atomic_write, flush);
    const std::string data = other == atomic_write ? "12345678" : "";
    for (int count = 0; count < 3; ++count) {
        end.receive({memory.sge()});
    }
    CHECK(say(request(message, 100), "expected") == "ack 100");
    CHECK(say(request(message, 101), "expected") == "ack 101");
    tell(request(other, 102), data);
    CHECK(say(request(message, 100), "repeated") == "ack 101");
    CHECK(say(request(read, 103, 3000)) == "data 103-105");
    CHECK(say(request(message, 101), "repeated") == "ack 101");

    SECTION("until another one is executed") {
        CHECK(say(request(message, 106), "expected") == "ack 106");
        CHECK(say(request(message, 100), "repeated") == "ack 106");
    }
    SECTION("and does not displace a NAK that is yet to leave") {
        inject(request(message, 107), "too soon");
        CHECK(say(request(message, 100), "repeated") == "seq 106");
    }
    SECTION("also at a responder that takes over") {
        Script next;
        next.end.qp.responder().resume(end.qp.responder().sequencing());
        CHECK(next.say(next.request(message, 100), "repeated") == "ack 101");
    }
}

TEST_CASE_METHOD(Script, "A repeated read replaces the answer that is under way, and no other") {
    const auto ask_for_all = [&] {
        inject(request(fetch_add, 100));
        inject(request(read, 101, 4096));
        inject(request(read, 105, 4096));
    };
    ask_for_all();
    SECTION("if it asks for the rest") {
        inject(request(read, 102, 3072));
        inject(request(read, 103, 2048));
        CHECK(text(listen()) == "original 100, data 103-104, data 105-108");
    }
    SECTION("if it asks for more than is left") {
        inject(request(read, 107, 2048));
        inject(request(read, 106, 3072));
        CHECK(text(listen()) == "original 100, data 101-104, data 106-108");
    }
    SECTION("if all requests come again") {
        ask_for_all();
        CHECK(text(listen()) == "original 100, data 101-104, data 105-108");
    }
    SECTION("if that answer is a repeat itself") {
        listen();
        inject(request(read, 105, 4096));
        inject(request(read, 102, 3072));
        inject(request(read, 104, 1024));
        CHECK(text(listen()) == "data 104, data 105-108");
    }
}

TEST_CASE_METHOD(Script, "A long answer starts anew, with a first packet, where it is asked for") {
    constexpr std::uint32_t packets = 16384;
    const Buffer large(node.pd(), packets * std::size_t{1024});
    const auto rest_from = [&](std::uint32_t packet) {
        Header header = request(read, 100 + packet, (packets - packet) * 1024);
        header.address = large.address(packet * std::size_t{1024});
        header.rkey = large.at().key;
        return header;
    };
    inject(rest_from(0));
    end.qp.responder().replies().send_answers();
    const std::uint64_t before = node.count(Counter::sent_pkts);
    REQUIRE((before > 8 && before < packets));

    const std::vector<Parcel> answers = tell(rest_from(8));
    CHECK(node.count(Counter::sent_pkts) - before == packets - 8);
    CHECK(std::ranges::count_if(answers, [](const Parcel& parcel) {
              return parcel.header.first && parcel.header.psn == Psn(108);
          }) == 1);
}

TEST_CASE_METHOD(Script, "A refused write with immediate data fails its receive, if there is one") {
    Header header = request(write, 100);
    header.extension = Extension::immediate;
    header.address += 8190;
    SECTION("which tells the program in place of an event") {
        end.receive({}, 1);
        end.receive({}, 2);
        CHECK(say(header, "12345678") == "access 100");
        CHECK(statuses(end.recv_cq) == Statuses{IBV_WC_LOC_ACCESS_ERR, IBV_WC_WR_FLUSH_ERR});
        CHECK(node.events.empty());
    }
    SECTION("and else raises the event") {
        CHECK(say(header, "12345678") == "access 100");
        CHECK(node.events == Events{IBV_EVENT_QP_ACCESS_ERR});
    }
    CHECK(end.qp.state() == IBV_QPS_ERR);
    CHECK_THAT(node.explanations, Contains("are outside rkey"));
    CHECK(memory.is_untouched());
}

TEST_CASE("On UC a refused write with immediate data leaves its receive to the next message") {
    Script script(IBV_QPT_UC);
    script.end.receive({});
    for (const std::uint32_t psn : {100, 101}) {
        Header header = script.request(Operation::write, psn);
        header.service = Service::uc;
        header.extension = Extension::immediate;
        header.address += psn == 100 ? 8190 : 0;
        script.tell(header, "12345678");
    }
    CHECK(statuses(script.end.recv_cq) == Statuses{IBV_WC_SUCCESS});
}

TEST_CASE("The local key of a read or an atomic is checked when the answer lands") {
    Pair pair;
    const auto opcode =
        GENERATE(IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP);
    const Buffer read_only(pair.near.pd(), 8, 0);
    const std::uint64_t before = pair.target.word();
    Work work{.opcode = opcode,
              .sges = {read_only.sge()},
              .remote = pair.target.at(),
              .compare_add = before,
              .swap = 2 * before};
    SECTION("so the peer has acted") {
        CHECK(pair.run(work) == IBV_WC_LOC_PROT_ERR);
        CHECK(pair.target.word() == (opcode == IBV_WR_RDMA_READ ? before : 2 * before));
        CHECK_THAT(pair.near.explanations, Contains("lacks IBV_ACCESS_LOCAL_WRITE"));
        CHECK(pair.server.qp.state() == IBV_QPS_RTS);
    }
    SECTION("so the peer's refusal comes first") {
        work.remote.address += 8192;
        CHECK(pair.run(work) == IBV_WC_REM_ACCESS_ERR);
    }
    CHECK(read_only.is_untouched());
}

TEST_CASE_METHOD(Script, "A program's hop limit counts only for multicast, and 0 is none") {
    const auto hop_limit = [&](const Gid& destination, std::uint8_t asked) {
        ibv_ah_attr vector = address_vector(destination);
        vector.grh.hop_limit = asked;
        return int{must(Ah::create(node.pd(), vector)).route().hop_limit};
    };
    const Gid group = Gid::from_ipv4(std::array<std::uint8_t, 4>{239, 1, 2, 3});
    CHECK(hop_limit(peer, 1) == 64);
    CHECK(hop_limit(group, 1) == 1);
    CHECK(hop_limit(group, 0) == 64);
}

TEST_CASE_METHOD(Script, "A bind of no bytes unbinds a window of type 1, and fails for type 2") {
    const auto [type, status] = GENERATE(std::pair{IBV_MW_TYPE_1, IBV_WC_SUCCESS},
                                         std::pair{IBV_MW_TYPE_2, IBV_WC_MW_BIND_ERR});
    Mw& window = must(Mw::create(node.pd(), type));
    end.post({.opcode = IBV_WR_BIND_MW,
              .remote = {memory.address(), window.key()},
              .extras = {.mw = &window, .mr = &memory.mr()}});
    listen();
    CHECK(statuses(end.send_cq) == Statuses{status});
    CHECK_FALSE(window.grant());
}

TEST_CASE_METHOD(Script, "A late repeat of a read whose region is gone leaves the connection up") {
    CHECK(say(request(read, 100)) == "data 100");
    must(memory.deregister());
    CHECK(say(request(read, 100)) == "access 100");
    CHECK(end.qp.state() == IBV_QPS_RTS);
}

TEST_CASE_METHOD(Script, "A repeated atomic gets its saved answer, and is not executed again") {
    const std::uint64_t before = memory.word();
    for (const std::uint32_t psn : {100, 101, 100, 101}) {
        const std::vector<Parcel> answers = tell(request(fetch_add, psn));
        REQUIRE(text(answers) == fmt::format("original {}", psn));
        CHECK(answers[0].header.swap_add == before + psn - 100);
    }
    CHECK(say(request(fetch_add, 99)).empty());
    CHECK(say(request(fetch_add, 103)) == "seq 102");
    CHECK(memory.word() == before + 2);
}

TEST_CASE_METHOD(Script, "An atomic write and a flush are answered like empty reads, repeats too") {
    CHECK(say(request(atomic_write, 100), "expected") == "data 100");
    CHECK(say(request(flush, 101)) == "data 101");
    CHECK(say(request(atomic_write, 100), "repeated") == "data 100");
    CHECK(say(request(flush, 101)) == "data 101");
    CHECK(say(request(atomic_write, 103), "too soon") == "seq 102");
    CHECK(memory.data.starts_with("expected"));
}

TEST_CASE_METHOD(Script, "A send without a receive gets an RNR NAK, and what follows it silence") {
    CHECK(say(request(send, 100)) == "rnr 100");
    CHECK(say(request(write, 101), "12345678").empty());
    end.receive({});
    CHECK(say(request(send, 100)) == "ack 100");
    CHECK(memory.is_untouched());
}

TEST_CASE_METHOD(Script, "A request that breaks the rules of framing is invalid") {
    Header header = request(write, 100, 2000);
    std::size_t size = 1024;
    std::string reason = "a write of 2000 bytes";
    SECTION("shorter than it said") {}
    SECTION("a middle without a first") {
        header.first = header.last = false;
        reason = "has not begun";
    }
    SECTION("larger than the MTU") {
        size = 2000;
        reason = "the MTUs disagree";
    }
    SECTION("a first packet that is not full") {
        header.last = false;
        size = 512;
        reason = "the MTUs disagree";
    }
    SECTION("a read of more than 2 GiB") {
        header = request(read, 100, limits::max_message + 1);
        size = 0;
        reason = "more than a message";
    }
    CHECK(say(header, std::string(size, 'x')) == "invalid 100");
    CHECK(node.events == Events{IBV_EVENT_QP_REQ_ERR});
    CHECK_THAT(node.explanations, Contains(reason));
    CHECK(memory.is_untouched());
}

TEST_CASE_METHOD(Script, "A packet that is not for this connection is dropped, and counted") {
    Header header = request(write, 100);
    Counter counter = Counter::drop_wrong_peer;
    SECTION("from another address") {
        peer = gid_of(98);
    }
    SECTION("of another service") {
        header.service = Service::uc;
        counter = Counter::drop_wrong_service;
    }
    SECTION("of another partition") {
        header.pkey = 0x8001;
        counter = Counter::drop_bad_pkey;
    }
    SECTION("for a QP that has failed") {
        end.move_to(IBV_QPS_ERR);
        counter = Counter::drop_qp_state;
    }
    CHECK(say(header, "12345678").empty());
    CHECK(node.count(counter) == 1);
    CHECK(memory.is_untouched());
}

TEST_CASE_METHOD(Script,
                 "In a conversation an ACK waits for the next request, or for its release") {
    network.holds_acks = true;
    CHECK(post(IBV_WR_RDMA_WRITE, 8) == "write 100");
    CHECK(say(request(write, 100), "12345678").empty());
    CHECK(post(IBV_WR_RDMA_WRITE, 8) == "write 101, ack 100");
    CHECK(say(request(write, 101), "12345678").empty());
    network.holds_acks = false;
    CHECK(text(listen()) == "ack 101");
}

TEST_CASE_METHOD(Script, "Where the path allows, a request carries the ACK, but never a NAK") {
    network.holds_acks = network.carries_acks = true;
    CHECK(post(IBV_WR_RDMA_WRITE, 8) == "write 100");
    CHECK(say(request(write, 100), "12345678").empty());
    CHECK(post(IBV_WR_RDMA_WRITE, 8) == "write 101 with ack 100");
    CHECK(post(IBV_WR_RDMA_WRITE, 8) == "write 102");

    end.post({IBV_WR_RDMA_WRITE, {memory.sge(0, 8)}});
    CHECK(say(request(write, 105), "too soon") == "write 103, seq 101");
}

TEST_CASE_METHOD(Script, "A carried ACK counts, also if its request is refused or out of turn") {
    const auto [psn, answer] = GENERATE(std::pair{100, "rnr 100"}, std::pair{102, "seq 100"});
    post(IBV_WR_RDMA_WRITE, 8);
    post(IBV_WR_RDMA_WRITE, 8);
    Header carrier = request(send, psn);
    carrier.syndrome = Syndrome::ack();
    carrier.acknowledged = Psn(100);
    CHECK(say(carrier, "12345678") == answer);
    CHECK(completed() == 1);
}

TEST_CASE_METHOD(Script, "An ACK completes all that it covers; a past or a future one, nothing") {
    CHECK(post(IBV_WR_SEND, 8) == "send 100");
    CHECK(post(IBV_WR_RDMA_WRITE, 2048) == "write 101-102");
    for (const auto& [psn, completions] :
         {std::pair{99, 0}, {103, 0}, {101, 1}, {101, 0}, {102, 1}}) {
        CHECK(say(response(acknowledge, psn)).empty());
        CHECK(std::cmp_equal(completed(), completions));
    }
    CHECK(node.count(Counter::drop_unexpected_response) == 3);
}

TEST_CASE_METHOD(Script, "A sequence NAK has the rest sent again at once, and once") {
    post(IBV_WR_SEND, 8);
    post(IBV_WR_RDMA_WRITE, 4096);
    CHECK(say(response(acknowledge, 105, out_of_sequence)).empty());
    CHECK(say(response(acknowledge, 102, out_of_sequence)) == "write 102-104");
    CHECK(completed() == 1);
    CHECK(say(response(acknowledge, 102, out_of_sequence)).empty());
    CHECK(say(response(acknowledge, 101, out_of_sequence)).empty());
}

TEST_CASE_METHOD(Script,
                 "A read is completed only by its own responses, and asks again for the missing") {
    CHECK(post(IBV_WR_RDMA_READ, 3072) == "read 100");
    CHECK(post(IBV_WR_SEND, 0) == "send 103");
    CHECK(say(response(read_response, 100), std::string(1024, 'a')).empty());
    CHECK(say(response(read_response, 100), std::string(1024, 'x')).empty());

    const bool by_ack = GENERATE(true, false);
    const std::vector<Parcel> again =
        by_ack ? tell(response(acknowledge, 103))
               : tell(response(read_response, 102), std::string(1024, 'x'));
    REQUIRE(text(again) == "read 101, send 103");
    CHECK(again[0].header.address == 1024);
    CHECK(again[0].header.dma_length == 2048);
    CHECK(completed() == 0);

    Header rest = response(read_response, 101);
    rest.packets = 2;
    tell(rest, std::string(2048, 'b'));
    CHECK(completed() == 1);
    CHECK(memory.data.substr(0, 3072) == std::string(1024, 'a') + std::string(2048, 'b'));
}

TEST_CASE_METHOD(Script,
                 "A response of the wrong kind or size is a bad response, and is not placed") {
    const auto [opcode, operation, size] = GENERATE(table<ibv_wr_opcode, Operation, unsigned>(
        {{IBV_WR_SEND, read_response, 8},
         {IBV_WR_RDMA_READ, read_response, 9},
         {IBV_WR_RDMA_READ, atomic_acknowledge, 0},
         {IBV_WR_ATOMIC_FETCH_AND_ADD, read_response, 8}}));
    post(opcode, 8);
    tell(response(operation, 100), std::string(size, 'x'));
    CHECK(statuses(end.send_cq) == Statuses{IBV_WC_BAD_RESP_ERR});
    CHECK(memory.is_untouched());
}

TEST_CASE("No more reads are outstanding than max_rd_atomic, and a fence waits for all of them") {
    Script script(IBV_QPT_RC, {.max_rd_atomic = 2});
    CHECK(script.post(IBV_WR_RDMA_READ, 0) == "read 100");
    CHECK(script.post(IBV_WR_RDMA_READ, 0) == "read 101");
    CHECK(script.post(IBV_WR_RDMA_READ, 0).empty());
    CHECK(script.post(IBV_WR_SEND, 0, IBV_SEND_FENCE).empty());
    CHECK(script.say(Script::response(read_response, 100)) == "read 102");
    CHECK(script.say(Script::response(read_response, 101)).empty());
    CHECK(script.say(Script::response(read_response, 102)) == "send 103");
}

TEST_CASE_METHOD(Script, "After an RNR NAK the send waits as long as the peer asked") {
    post(IBV_WR_SEND, 8);
    post(IBV_WR_SEND, 8);
    CHECK(say(response(acknowledge, 100, Syndrome::rnr_nak(20))).empty());  // 10.24 ms
    CHECK(text(listen(10ms)).empty());
    CHECK(text(listen(1ms)) == "send 100");
    CHECK(say(response(acknowledge, 100)) == "send 101");
}

TEST_CASE_METHOD(Script, "After silence the oldest packet is a probe, which spends no retry") {
    post(IBV_WR_RDMA_WRITE, 4096);
    CHECK(text(listen(6ms)) == "write 100");
    CHECK(node.count(Counter::completer_retry_err) == 0);
    SECTION("if only the probe had to arrive, the rest follows") {
        CHECK(say(response(acknowledge, 100)) == "write 101-103");
    }
    SECTION("if only the ACK was lost, nothing does") {
        CHECK(say(response(acknowledge, 103)).empty());
        CHECK(completed() == 1);
    }
}

TEST_CASE_METHOD(Script, "A region that is gone when a retransmission needs it fails the request") {
    post(IBV_WR_SEND, 8);
    must(memory.deregister());
    CHECK(text(listen(6ms)).empty());
    CHECK(statuses(end.send_cq) == Statuses{IBV_WC_LOC_PROT_ERR});
}
