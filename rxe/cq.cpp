#include "rxe/cq.h"

#include "rxe/device.h"

#include <fmt/format.h>

namespace urxe {
namespace {

Status check_size(const Profile& profile, int entries) {
    if (entries < 1) {
        return fail(EINVAL, "cqe is {}, and must be from 1 to {}", entries, profile[Cap::max_cqe]);
    }
    return profile.check(Cap::max_cqe, "cqe", entries);
}

}  // namespace

Result<Cq*> Cq::create(Context& context, const CqSpec& spec) {
    const Profile& profile = context.device().profile();
    URXE_TRY(check_size(profile, spec.entries));
    if (spec.timestamps) {
        URXE_TRY(profile.require(Cap::completion_timestamp_mask, "a CQ with timestamps"));
    }
    return context.device().make<Cq>(context, 0, context, spec);
}

Cq::Cq(Context& context, const CqSpec& spec)
    : Object(context),
      entries_(spec.entries + 1, device().profile().most(Cap::max_cqe) + 1),
      timestamps_(spec.timestamps),
      ignore_overrun_(spec.ignore_overrun) {}

URXE_HOT std::size_t Cq::poll(std::span<ibv_wc> completions) {
    const std::size_t count = std::min<std::size_t>(completions.size(), size());
    for (ibv_wc& wc : completions.first(count)) {
        wc = pop().wc;
    }
    return count;
}

std::size_t Cq::poll(std::span<Completion> completions) {
    const std::size_t count = std::min<std::size_t>(completions.size(), size());
    for (Completion& completion : completions.first(count)) {
        completion = pop();
    }
    return count;
}

const Completion& Cq::pop() {
    const Entry& entry = entries_[head_++];
    --entry.source->unpolled;
    entry.source->released = entry.releases;
    size_.subtract();
    if (empty()) {
        head_ = 0;  // so a large CQ that is polled in time uses only its first pages
    }
    return entry.completion;
}

Status Cq::resize(int entries) {
    URXE_TRY(check_size(device().profile(), entries));
    if (std::cmp_less(entries, size())) {
        return fail(EINVAL, "cqe is {}, but the CQ holds {} completions", entries, size());
    }
    Slots<Entry> resized(entries + 1, device().profile().most(Cap::max_cqe) + 1);
    for (std::uint32_t i = 0; i < size(); ++i) {
        resized[i] = entries_[head_ + i];
    }
    entries_ = std::move(resized);
    head_ = 0;
    return {};
}

void Cq::arm(bool solicited_only) {
    // A request for any completion is not narrowed by a later one (IBA C11-28).
    armed_ = solicited_only && armed_ != Armed::for_any ? Armed::for_solicited : Armed::for_any;
}

bool Cq::push(const ibv_wc& wc, bool solicited, CompletionSource& source, std::uint32_t releases) {
    if (!has_room() && !make_room()) [[unlikely]] {
        return false;
    }
    const auto timestamp =
        timestamps_ ? shard()->links().timestamp().time_since_epoch().count() : 0;
    Entry& entry = entries_[head_ + size()];
    entry.completion.wc = wc;
    entry.completion.timestamp = static_cast<std::uint64_t>(timestamp);
    entry.source = &source;
    entry.releases = releases;
    ++source.unpolled;
    size_.add();
    if (armed_ == Armed::for_any ||
        (armed_ == Armed::for_solicited && (solicited || wc.status != IBV_WC_SUCCESS))) {
        armed_ = Armed::no;
        context().events().completion_event(*this);
    }
    return true;
}

bool Cq::make_room() {
    if (ignore_overrun_) {
        pop();
        return true;
    }
    if (!std::exchange(overrun_, true)) {
        // Without the heap: queues are also flushed because memory has run out.
        fmt::memory_buffer line;
        fmt::format_to(fmt::appender(line),
                       "IBV_EVENT_CQ_ERR: a CQ of {} entries has overrun; poll it sooner, or make "
                       "it as large as the queues that complete on it",
                       capacity());
        shard()->links().explain({line.data(), line.size()});
        context().events().async_event(IBV_EVENT_CQ_ERR, this);
    }
    return false;
}

void Cq::purge(CompletionSource& source) {
    if (std::exchange(source.unpolled, 0) == 0) {
        return;
    }
    std::uint32_t kept = 0;
    for (std::uint32_t i = 0; i < size(); ++i) {
        if (const Entry& entry = entries_[head_ + i]; entry.source != &source) {
            entries_[head_ + kept++] = entry;
        }
    }
    size_.set(kept);
}

}  // namespace urxe
