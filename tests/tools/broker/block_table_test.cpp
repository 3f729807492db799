#include "tools/broker/block_table.h"
#include "net/udp/port_group.h"
#include "net/udp/socket.h"
#include "tests/tools/broker/fixture.h"

#include <poll.h>
#include <sys/resource.h>

#include <random>

namespace urxe::broker::test {
namespace {

TEST_CASE("Blocks run out, and one that was given back comes last") {
    BlockTable table(5000);
    const Block returned = table.next_free(false).value();
    std::vector<Block> blocks;
    while (const std::optional<Block> block = table.next_free(false)) {
        table.insert(*block, {});
        blocks.push_back(*block);
    }
    CHECK(blocks.size() == block_count - 2);
    CHECK(blocks.back() == returned);
}

TEST_CASE("Packets find 4,000 shards that come and go in any order") {
    constexpr std::size_t shards = 4000;
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    if (limit.rlim_max < 3 * shards || setrlimit(RLIMIT_NOFILE, &limit) != 0) {
        WARN("skipped: `ulimit -Hn` is too low");
        return;
    }
    std::mt19937 random(1);
    const GidEntry address{gid("127.0.0.1"), 1};
    udp::PortGroup group = must(udp::PortGroup::open(address, 0));
    BlockTable table(6000);
    std::vector<std::pair<Block, Fd>> live;
    // First a few that scatter the blocks, then all.
    for (const std::size_t size : {std::size_t{150}, shards}) {
        for (int round = 0; round < 30; ++round) {
            for (int leaving = 0; leaving < 50 && !live.empty(); ++leaving) {
                std::swap(live[random() % live.size()], live.back());
                group.release(live.back().first);
                table.erase(live.back().first);
                live.pop_back();
            }
            while (live.size() < size) {
                const Block block = table.next_free(true).value();
                table.insert(block, {});
                live.emplace_back(block, must(group.assign(block)));
            }
        }
    }

    const Fd sender = must(udp::open_socket(address.gid));
    udp::SocketAddress port(address.gid, group.port(), address.ifindex);
    for (const auto& [block, socket] : live) {
        const std::array<std::uint32_t, 4> packet = {
            0, htonl(static_cast<std::uint32_t>(block) << block_shift)};
        sendto(sender.get(), &packet, sizeof packet, 0, port.data(), port.size());
        pollfd entry{socket.get(), POLLIN, 0};
        REQUIRE(poll(&entry, 1, 30'000) == 1);
    }
}

}  // namespace
}  // namespace urxe::broker::test
