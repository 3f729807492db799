#include "net/tap/tapped_link.h"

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

Result<std::shared_ptr<Path>> TappedLink::path_to(const Route& route, Qpn destination) {
    Result<std::shared_ptr<Path>> inner = inner_.path_to(route, destination);
    URXE_TRY(inner);
    if (const auto known = paths_.find(inner->get()); known != paths_.end()) {
        if (std::shared_ptr<Path> path = known->second.lock()) {
            return path;
        }
    }
    std::erase_if(paths_, [](const auto& entry) { return entry.second.expired(); });
    auto path = std::make_shared<TappedPath>(*inner, tap_, waiting_);
    paths_.emplace(inner->get(), path);
    return path;
}

bool TappedLink::poll(Receiver& receiver) {
    if (!tap_.is_capturing()) [[likely]] {
        return inner_.poll(receiver);
    }
    TappedReceiver tapped(receiver, tap_);
    return inner_.poll(tapped);
}

void TappedLink::flush() {
    if (!waiting_.empty()) [[unlikely]] {
        release(tap_.now());
    }
    inner_.flush();
}

bool TappedLink::prepare_to_sleep(std::vector<pollfd>& descriptors) {
    return inner_.prepare_to_sleep(descriptors);
}

Time TappedLink::deadline() const {
    Time earliest = never;
    for (const std::shared_ptr<TappedPath>& path : waiting_) {
        earliest = std::min(earliest, path->deadline());
    }
    return earliest;
}

void TappedLink::flush_delayed() {
    release(never);
    inner_.flush();
}

void TappedLink::release(Time now) {
    std::erase_if(waiting_,
                  [now](const std::shared_ptr<TappedPath>& path) { return path->release(now); });
}

}  // namespace urxe
