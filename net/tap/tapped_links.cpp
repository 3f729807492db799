#include "net/tap/tapped_links.h"

namespace urxe {
namespace {

class TappedReceiver final : public Receiver {
public:
    TappedReceiver(Receiver& inner, Tap& tap) : inner_(inner), tap_(tap) {}

    void receive(const Route& route, const Burst& burst) override {
        tap_.note_received(route, burst);
        inner_.receive(route, burst);
    }

private:
    Receiver& inner_;
    Tap& tap_;
};

}  // namespace

std::shared_ptr<Path> TappedLinks::wrap(std::shared_ptr<Path> inner) {
    const Path* const key = inner.get();
    if (const auto known = paths_.find(key); known != paths_.end()) {
        if (std::shared_ptr<Path> path = known->second.lock()) {
            return path;
        }
    }
    std::erase_if(paths_, [](const auto& entry) { return entry.second.expired(); });
    auto path = std::make_shared<TappedPath>(std::move(inner), tap_, waiting_);
    paths_.emplace(key, path);
    return path;
}

bool TappedLinks::poll(Link& link, Receiver& receiver) {
    if (!tap_.is_capturing()) [[likely]] {
        return link.poll(receiver);
    }
    TappedReceiver tapped(receiver, tap_);
    return link.poll(tapped);
}

Time TappedLinks::deadline() const {
    Time earliest = never;
    for (const std::shared_ptr<TappedPath>& path : waiting_) {
        earliest = std::min(earliest, path->deadline());
    }
    return earliest;
}

// By index, since a packet for a QP of this process can make another path wait.
void TappedLinks::release(Time now) {
    for (std::size_t index = 0; index < waiting_.size();) {
        if (waiting_[index]->release(now)) {
            waiting_.erase(waiting_.begin() + static_cast<std::ptrdiff_t>(index));
        } else {
            ++index;
        }
    }
}

}  // namespace urxe
