// A device with live QPs of every type, for a fuzzer to play the peer of.
//
// Whatever no key grants a peer is unmapped, read-only, or beside a heap block. So an access to it
// crashes, or is seen by ASan.
#pragma once

#include "tests/fuzz/input.h"
#include "tests/sim/endpoint.h"

namespace urxe::fuzz {

class Victim final : public Receiver {
public:
    Victim();

    [[nodiscard]] static Route route_from_peer();

    // Saves the fuzzer from guessing: a well-formed burst for one of the QPs, with a PSN near the
    // expected one, a key that exists, and a range at or just over one of its ends.
    sim::Parcel compose(Input& input);
    void receive(const Route& route, const Burst& burst) override {
        node_.device().receive(route, burst);
    }

    // The program does something, or time passes.
    void act(Input& input);
    // Throws unless the device can come to rest.
    void finish();

private:
    // A heap block of its own, which a peer calls by the address `iova`.
    struct Block {
        std::vector<std::byte> bytes;
        Mr* mr;
    };

    // A key, and the addresses that it names.
    struct Key {
        MemoryKey key;
        std::uint64_t end;
        std::uint64_t begin = 0;
    };

    sim::Parcel compose_any(Input& input);
    sim::Parcel compose_access(Input& input);
    void aim(Header& header, Input& input) const;

    Block& add_block(std::size_t size, unsigned access, std::uint64_t iova = 0);
    void add_endpoints();
    void add_keys();
    void post(const sim::Endpoint& end, ibv_wr_opcode opcode, std::uint32_t length);
    void start(const sim::Endpoint& end);
    const sim::Endpoint& choose_endpoint(Input& input);

    struct alignas(4096) Page {
        std::array<std::byte, 4096> bytes;
    };

    Xrcd xrcd_{1};
    std::deque<Block> blocks_;
    std::array<std::unique_ptr<Page>, 2> pages_{std::make_unique<Page>(), std::make_unique<Page>()};
    sim::Network network_{sim::Mode::packets};
    sim::Node& node_ = network_.add_node();
    ibv_sge local_{};
    std::vector<sim::Endpoint> ends_;
    std::vector<Key> keys_;
    std::uint32_t srqn_ = 0;
};

}  // namespace urxe::fuzz
