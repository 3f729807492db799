// The messages between a broker and its clients. What decodes must encode to the same again.
#include "net/control/protocol.h"
#include "tests/fuzz/input.h"
#include "tests/sim/must.h"

#include <sys/eventfd.h>

using namespace urxe;
using namespace urxe::broker;

namespace {

template <class Message>
void round_trip(Packet packet) {
    if (auto message = decode<Message>(std::move(packet))) {
        Packet encoded = encode(std::move(*message));
        const std::vector<std::byte> bytes = encoded.bytes;
        auto again = decode<Message>(std::move(encoded));
        sim::expect(again && encode(std::move(*again)).bytes == bytes, "a message has changed");
    }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    fuzz::Input input(data, size);
    const std::uint8_t choice = input.get();
    const Bytes bytes = input.take();
    Packet packet{{bytes.begin(), bytes.end()}};
    for (unsigned count = choice / 4 % 4; count > 0; --count) {
        packet.descriptors.emplace_back(eventfd(0, EFD_CLOEXEC));
    }
    switch (choice % 4) {
        case 0: round_trip<Request>(std::move(packet)); break;
        case 1: round_trip<Reply>(std::move(packet)); break;
        case 2: round_trip<Event>(std::move(packet)); break;
        default: std::ignore = version_of_hello(packet);
    }
    return 0;
}
