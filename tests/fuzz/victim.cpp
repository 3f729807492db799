#include "tests/fuzz/victim.h"

#include "rxe/memory/fmr.h"
#include "rxe/multicast.h"
#include "rxe/wire/opcode.h"

namespace urxe::fuzz {
namespace {

using namespace sim;

constexpr std::uint32_t first_psn = mask24 - 2;
constexpr std::uint32_t mtu = 256;
constexpr std::uint32_t word_size = 8;
constexpr std::uint32_t local_size = 1000;
constexpr std::uintptr_t unmapped = 0x10000;
constexpr std::array<char, 600> constant{"lies in read-only memory"};

Gid group() {
    return Gid::from_ipv4(std::array<std::uint8_t, 4>{239, 0, 0, 1});
}

std::uintptr_t address_of(const void* pointer) {
    return reinterpret_cast<std::uintptr_t>(pointer);
}

}  // namespace

Victim::Victim() {
    local_ = {0, local_size, add_block(local_size, IBV_ACCESS_LOCAL_WRITE).mr->key().value()};
    add_endpoints();
    add_keys();
}

// Connects it anew, with receives posted and requests outstanding.
void Victim::start(const Endpoint& end) {
    end.move_to(IBV_QPS_RESET);
    end.connect(route_from_peer().source, Qpn(5),
                {.mtu = IBV_MTU_256, .psn = first_psn, .retry_cnt = 1, .rnr_retry = 2});
    std::array sges{ibv_sge{0, 100, local_.lkey}, ibv_sge{400, local_size - 400, local_.lkey}};
    const ibv_recv_wr wr{.sg_list = sges.data(), .num_sge = sges.size()};
    std::ignore = end.srq != nullptr ? end.srq->post(wr) : end.qp.post_receive(wr);
    for (const auto opcode : {IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_RDMA_WRITE}) {
        post(end, opcode, 600);
    }
    node_.shard().transmit();
}

// A QP is started at its first use, as most inputs need few.
const Endpoint& Victim::choose_endpoint(Input& input) {
    const Endpoint& end = ends_[input.get() % ends_.size()];
    if (end.qp.state() < IBV_QPS_RTR || (end.qp.state() == IBV_QPS_ERR && input.get() < 200)) {
        start(end);
    }
    return end;
}

Route Victim::route_from_peer() {
    return {gid_of(99), gid_of(1)};
}

Victim::Block& Victim::add_block(std::size_t size, unsigned access, std::uint64_t iova) {
    Block& block = blocks_.emplace_back(Block{std::vector<std::byte>(size)});
    block.mr = &must(Mr::create(node_.pd(), {address_of(block.bytes.data()), size, iova, access}));
    return block;
}

void Victim::add_endpoints() {
    Cq& cq = must(Cq::create(node_.context(), {15}));
    Srq& xrc_srq = must(Srq::create(node_.pd(), {4, 2, &xrcd_, &cq}));
    srqn_ = xrc_srq.number();
    for (QpSpec spec :
         {QpSpec{}, QpSpec{.srq = &must(Srq::create(node_.pd(), {4, 2}))},
          QpSpec{.type = IBV_QPT_UC}, QpSpec{.type = IBV_QPT_UD}, QpSpec{.type = IBV_QPT_XRC_SEND},
          QpSpec{.type = IBV_QPT_XRC_RECV, .xrcd = &xrcd_, .srq = &xrc_srq}}) {
        spec.send_cq = spec.recv_cq = &cq;
        spec.capabilities = {8, 4, 2, 2};
        ends_.emplace_back(node_, spec);
    }
    must(attach_multicast(ends_[3].qp, group()));
}

void Victim::add_keys() {
    Pd& pd = node_.pd();
    Pd& other_pd = must(node_.device().make_pd(node_.context()));
    const Block& windowed = add_block(512, 0);
    const std::uintptr_t start = address_of(windowed.bytes.data());
    const Mr& around =
        must(Mr::create(pd, {start - 4096, 8192, 0, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND}));
    Mw& window = must(Mw::create(pd, IBV_MW_TYPE_2));
    must(window.bind({window.key(), around.key(), 4096, 512, remote_rights | IBV_ACCESS_ZERO_BASED},
                     ends_[0].qp.number()));
    Fmr& fmr = must(Fmr::create(pd, {remote_rights | IBV_ACCESS_LOCAL_WRITE, 2, 1, 12}));
    must(fmr.map(
        std::array<std::uint64_t, 2>{address_of(pages_[0].get()), address_of(pages_[1].get())}, 0));

    const auto region = [](Pd& owner, const MrSpec& spec) {
        return Key{must(Mr::create(owner, spec)).key(), spec.length};
    };
    keys_ = {{add_block(1001, all_rights).mr->key(), 1001},
             {add_block(1000, all_rights, 4000).mr->key(), 5000, 4000},
             {window.key(), 512},
             {fmr.key(), 8192},
             {around.key(), 8192},
             region(pd, {address_of(&constant), constant.size(), 0, IBV_ACCESS_REMOTE_READ}),
             region(pd, {unmapped, 4096, 0, IBV_ACCESS_LOCAL_WRITE}),
             region(other_pd, {unmapped, 4096, 0, all_rights}),
             {must(Mr::create_fast(pd, 1)).key(), 4096},
             {must(Mr::create_null(pd)).key(), 4096}};
}

Parcel Victim::compose(Input& input) {
    return input.get() % 2 == 0 ? compose_access(input) : compose_any(input);
}

void Victim::aim(Header& header, Input& input) const {
    const Key& key = keys_[input.get() % keys_.size()];
    header.rkey = key.key;
    header.address =
        input.pick({key.end - header.dma_length, key.begin}) + input.pick({0, 1, -1, 1, -1, 8, -8});
}

// A request that only its key and its range can be refused for. Coverage does not lead a fuzzer to
// a wrong bound, as that takes the same branches as a right one.
Parcel Victim::compose_access(Input& input) {
    const Endpoint& end = input.get() % 4 < 3 ? ends_.front() : ends_.back();
    if (end.qp.state() != IBV_QPS_RTS) {
        start(end);
    }
    const Operation operation = input.pick({Operation::write, Operation::write, Operation::read,
                                            Operation::fetch_add, Operation::atomic_write});
    const std::uint32_t size = operation <= Operation::read ? input.get() + 1U : word_size;
    Header header{.service = end.qp.service(),
                  .operation = operation,
                  .destination = end.qp.number(),
                  .psn = Psn(end.qp.query().rq_psn),
                  .dma_length = size,
                  .srqn = srqn_};
    aim(header, input);
    const bool has_data = operation == Operation::write || operation == Operation::atomic_write;
    return {route_from_peer(), header, std::string(has_data ? size : 0, 'x')};
}

Parcel Victim::compose_any(Input& input) {
    const Endpoint& end = choose_endpoint(input);
    const Qp& qp = end.qp;
    const wire::Opcode* opcode = nullptr;
    for (std::uint8_t code = input.get(); opcode == nullptr || opcode->service != qp.service();
         code += 7) {
        opcode = wire::find_opcode(code);
    }
    const bool is_whole = opcode->is_first() && opcode->is_last();
    const bool may_be_long = opcode->has(wire::data) && qp.service() != Service::ud &&
                             opcode->operation != Operation::atomic_write;
    const std::uint16_t packets = may_be_long ? input.pick<std::uint16_t>({1, 1, 2, 3}) : 1;
    const std::uint32_t last_size = opcode->is_last() ? input.pick({1, 8, 88, 255, 256}) : mtu;
    const std::uint32_t size = may_be_long ? (packets - 1) * mtu + last_size : word_size;
    const bool is_multicast = qp.service() == Service::ud && input.get() % 2 == 0;
    const Psn awaited(is_response(opcode->operation) ? first_psn : qp.query().rq_psn);
    Header header{
        .service = qp.service(),
        .operation = opcode->operation,
        .extension = opcode->extension,
        .first = opcode->is_first(),
        .last = opcode->is_last(),
        .ack_request = input.get() % 2 == 0,
        .syndrome = Syndrome(input.pick<std::uint8_t>({0x1f, 0x1f, 0x21, 0x60, 0x61, 0x62, 0x63})),
        .destination = is_multicast ? multicast_qpn : qp.number(),
        .psn = awaited + input.pick({0, 0, 0, 0, 0, 1, 3, 6, -1, -2}),
        .packets = packets,
        .mtu = mtu,
        .placement = placement_global,
        .dma_length = size + (is_whole && opcode->has(wire::data) ? 0 : input.pick({0, 1, 256})),
        .extension_value = keys_[input.get() % keys_.size()].key.value(),
        .srqn = srqn_,
        .qkey = test_qkey,
        .swap_add = 1};
    aim(header, input);
    const Route route = route_from_peer();
    return {is_multicast ? Route{route.source, group()} : route, header,
            std::string(opcode->has(wire::data) ? size : 0, 'x')};
}

// What the QP cannot do, it refuses.
void Victim::post(const Endpoint& end, ibv_wr_opcode opcode, std::uint32_t length) {
    if (end.stage({opcode, {{0, length, local_.lkey}}})) {
        end.qp.commit_sends();
    }
}

void Victim::act(Input& input) {
    const Endpoint& end = choose_endpoint(input);
    switch (input.get() % 6) {
        case 0: network_.run_for(50us); break;
        case 1: network_.run_for(input.get() * 1ms); break;
        case 2: poll_all(end.send_cq); break;
        case 3: std::ignore = end.qp.post_receive({.sg_list = &local_, .num_sge = 1}); break;
        case 4:
            std::ignore = end.qp.modify({.qp_state = static_cast<ibv_qp_state>(input.get() % 7)},
                                        IBV_QP_STATE);
            break;
        default:
            const auto opcode = static_cast<ibv_wr_opcode>(input.get() % 16);
            post(end, opcode, input.get() * 4U);
    }
}

void Victim::finish() {
    network_.settle();
    expect(node_.is_at_rest(), "a window is not empty, or a sender is stuck");
    node_.device().close(node_.context());
    expect(node_.account->total() == 0, "a charge is left");
}

}  // namespace urxe::fuzz
