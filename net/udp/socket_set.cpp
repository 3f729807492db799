#include "net/udp/socket_set.h"

#include "net/udp/system_calls.h"

#include <algorithm>

namespace urxe::udp {
namespace {

constexpr unsigned direct_polls_between_sweeps = 63;
// Traffic at a second socket makes every poll a sweep, until this many have seen none there.
constexpr unsigned sweeps_after_a_change = 256;

}  // namespace

void SocketSet::add(ReceiveSocket socket) {
    std::erase_if(sockets_,
                  [&](const ReceiveSocket& old) { return old.address() == socket.address(); });
    sockets_.push_back(std::move(socket));
    list_descriptors();
}

void SocketSet::keep_only(const Port& port) {
    std::erase_if(sockets_,
                  [&](const ReceiveSocket& socket) { return !port.index_of(socket.address()); });
    list_descriptors();
}

std::uint32_t SocketSet::count_overflows() const {
    std::uint32_t total = 0;
    for (const ReceiveSocket& socket : sockets_) {
        total += socket.count_overflows();
    }
    return total;
}

void SocketSet::list_descriptors() {
    descriptors_.clear();
    for (const ReceiveSocket& socket : sockets_) {
        descriptors_.push_back({.fd = socket.descriptor(), .events = POLLIN});
    }
    favourite_ = 0;
    look_everywhere();
}

void SocketSet::on_waking(std::span<const pollfd> descriptors) {
    const bool is_usual_enough =
        !sockets_.empty() && std::ranges::all_of(descriptors, [&](const pollfd& each) {
            return each.revents == 0 || each.fd == sockets_[favourite_].descriptor();
        });
    direct_polls_left_ = is_usual_enough ? std::max(direct_polls_left_, 1U) : 0;
    inbox_.expect_one();
}

bool SocketSet::poll(Receiver& receiver) {
    if (direct_polls_left_ == 0) {
        return !sockets_.empty() && sweep(receiver);
    }
    --direct_polls_left_;
    return inbox_.read(sockets_[favourite_], receiver);
}

bool SocketSet::sweep(Receiver& receiver) {
    bool found = false;
    if (count_ready(descriptors_) > 0) {
        for (std::size_t index = 0; index < sockets_.size(); ++index) {
            if (descriptors_[index].revents != 0 && inbox_.read(sockets_[index], receiver)) {
                found = true;
                if (std::exchange(favourite_, index) != index) {
                    sweeps_left_ = sweeps_after_a_change;
                }
            }
        }
    }
    if (sweeps_left_ > 0) {
        --sweeps_left_;
    } else {
        direct_polls_left_ = direct_polls_between_sweeps;
    }
    return found;
}

}  // namespace urxe::udp
