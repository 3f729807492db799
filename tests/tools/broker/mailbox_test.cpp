#include "tools/broker/mailbox.h"
#include "tests/tools/broker/fixture.h"

#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>

namespace urxe::broker::test {
namespace {

TEST_CASE("A mailbox waits while its user has too many descriptors in transit") {
    Child sender([] {
        std::array<int, 2> ends{};
        socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data());
        EventLoop loop;
        Mailbox mailbox(loop, Fd(ends[0]));
        std::vector<Packet> packets(100);
        for (Packet& packet : packets) {
            packet.bytes.resize(1);
            packet.descriptors.emplace_back(eventfd(0, 0));
        }
        // The limit on open descriptors is also that on those in transit, for all but root.
        const rlimit few{64, 64};
        if (setrlimit(RLIMIT_NOFILE, &few) != 0 || (geteuid() == 0 && setuid(65534) != 0)) {
            return -1;
        }
        for (Packet& packet : packets) {
            mailbox.send(std::move(packet));
        }
        auto missing = static_cast<int>(packets.size());
        const Watch reader(loop, ends[1], [&] {
            if (char byte = 0; recv(ends[1], &byte, 1, 0) != 1 || --missing == 0) {
                loop.stop();
            }
        });
        loop.run();
        return missing;
    });
    CHECK(sender.wait() == 0);
}

}  // namespace
}  // namespace urxe::broker::test
