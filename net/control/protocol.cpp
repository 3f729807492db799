#include "net/control/protocol.h"

#include "net/control/encoding.h"

namespace urxe::broker {
namespace {

// Raise it with any change to a message, a record or a shared page.
constexpr unsigned revision = 10;

}  // namespace

std::string protocol_version() {
    return fmt::format("{}.{}", revision, counter_table.size());
}

template <class Message>
Packet encode(Message message) {
    encoding::Writer writer;
    writer.write(message);
    return writer.take();
}

template <class Message>
Result<Message> decode(Packet packet) {
    encoding::Reader reader(packet.bytes, packet.descriptors);
    Message message;
    if (!reader.read(message) || !reader.at_end()) {
        return fail(EPROTO, "a message of {} bytes and {} descriptors is malformed",
                    packet.bytes.size(), packet.descriptors.size());
    }
    return message;
}

std::optional<std::string> version_of_hello(const Packet& packet) {
    constexpr std::size_t max_version_length = 64;
    encoding::Reader reader(packet.bytes, {});
    std::uint8_t index = 0;
    std::string version;
    if (!reader.read(index) || index != 0 || !reader.read(version) || version.empty() ||
        version.size() > max_version_length) {
        return std::nullopt;
    }
    return version;
}

template Packet encode(Request);
template Packet encode(Reply);
template Packet encode(Event);
template Packet encode(Snapshot);
template Result<Request> decode(Packet);
template Result<Reply> decode(Packet);
template Result<Event> decode(Packet);
template Result<Snapshot> decode(Packet);

}  // namespace urxe::broker
