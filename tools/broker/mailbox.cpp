#include "tools/broker/mailbox.h"

#include <sys/socket.h>

namespace urxe::broker {
namespace {

// Descriptors are scarcer than memory: about two thousand of them congest a mailbox.
std::size_t weight_of(const Packet& packet) {
    constexpr std::size_t overhead = 128;
    constexpr std::size_t per_descriptor = std::size_t{16} * 1024;
    return overhead + packet.bytes.size() + (packet.descriptors.size() * per_descriptor);
}

}  // namespace

void Mailbox::send(Packet packet) {
    weight_ += weight_of(packet);
    waiting_.push_back(std::move(packet));
    if (weight_ > 2 * congested_weight) {
        shut_down();
    } else if (waiting_.size() == 1) {
        flush();
    }
}

void Mailbox::flush() {
    while (!waiting_.empty()) {
        if (const Status sent = send_packet(socket_.get(), waiting_.front()); !sent) {
            if (sent.error().code == EAGAIN) {
                watch_.when(Readiness::writable, [this] { flush(); });
            } else if (sent.error().code == ETOOMANYREFS) {
                // The user has too many descriptors in transit, and no event says when that ends.
                watch_.when(Readiness::writable, {});
                retry_.set_after(std::chrono::milliseconds(10));
            } else {
                shut_down();
            }
            return;
        }
        weight_ -= weight_of(waiting_.front());
        waiting_.pop_front();
    }
    watch_.when(Readiness::writable, {});
}

void Mailbox::shut_down() {
    shutdown(socket_.get(), SHUT_RDWR);
    waiting_.clear();
    weight_ = 0;
    watch_.when(Readiness::writable, {});
}

}  // namespace urxe::broker
