#include "net/engine/deferred_calls.h"

namespace urxe {
namespace {

constexpr std::size_t most_packets = 256;
constexpr std::size_t most_calls = std::size_t{1} << 17;

}  // namespace

bool DeferredCalls::has_room() const {
    return added_ < done_ + most_packets;
}

std::uint64_t DeferredCalls::add(Call call) {
    const std::lock_guard guard(mutex_);
    if (added_ < done_ + most_calls) {
        waiting_.push_back(std::move(call));
        ++added_;
        if (waiting_.size() == 1) {
            doorbell_.ring();
        }
    }
    return added_;
}

void DeferredCalls::run(broker::Session& session) noexcept {
    if (done_ == added_) {
        return;
    }
    std::vector<Call> taken;
    {
        const std::lock_guard guard(mutex_);
        taken.swap(waiting_);
    }
    for (const Call& call : taken) {
        try {
            call(session);
        } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is lost, as a packet
                                           // can be
        }
        ++done_;
    }
}

void DeferredCalls::report_failure(std::string_view reason) noexcept {
    const std::lock_guard guard(mutex_);
    if (failure_.front() == '\0') {
        reason.copy(failure_.data(), failure_.size() - 1);
        doorbell_.ring();
    }
}

std::string_view DeferredCalls::failure() {
    const std::lock_guard guard(mutex_);
    return failure_.data();
}

}  // namespace urxe
