#include "net/engine/errands.h"

namespace urxe {
namespace {

constexpr std::size_t most_packets = 256;
constexpr std::size_t most_errands = std::size_t{1} << 17;

}  // namespace

bool Errands::has_room() const {
    return unfinished_.load(std::memory_order_relaxed) < most_packets;
}

void Errands::add(Errand errand) {
    const std::lock_guard guard(mutex_);
    if (unfinished_ < most_errands) {
        waiting_.push_back(std::move(errand));
        ++unfinished_;
        if (waiting_.size() == 1) {
            doorbell_.ring();
        }
    }
}

void Errands::run(broker::Session& session) noexcept {
    if (unfinished_ == 0) {
        return;
    }
    std::vector<Errand> taken;
    {
        const std::lock_guard guard(mutex_);
        taken.swap(waiting_);
    }
    for (const Errand& errand : taken) {
        try {
            errand(session);
        } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is lost, as a packet
                                           // can be
        }
        --unfinished_;
    }
}

void Errands::report_failure(std::string_view reason) noexcept {
    const std::lock_guard guard(mutex_);
    if (failure_.front() == '\0') {
        reason.copy(failure_.data(), failure_.size() - 1);
        doorbell_.ring();
    }
}

std::string_view Errands::failure() {
    const std::lock_guard guard(mutex_);
    return failure_.data();
}

}  // namespace urxe
