// Completion queues.
#pragma once

#include "base/gauge.h"
#include "rxe/context.h"
#include "rxe/queue/slots.h"
#include "rxe/shard.h"

#include <cstdint>
#include <span>

namespace urxe {

// A work queue, as its CQ sees it.
struct CompletionSource {
    std::uint32_t unpolled = 0;
    // As on hardware, a send queue's slots come free only when a completion is polled: its own
    // request's, and those of the unsignalled requests before it.
    std::uint32_t released = 0;
};

struct Completion {
    ibv_wc wc;
    std::uint64_t timestamp;  // in nanoseconds, if the CQ was asked for them
};

struct CqSpec {
    int entries = 0;
    bool timestamps = false;
    bool ignore_overrun = false;  // a full CQ then loses its oldest entry
};

class Cq final : public Object, public ShardMember {
public:
    static constexpr Kind pool_kind = Kind::cq;
    enum class Armed : std::uint8_t { no, for_solicited, for_any };

    static Result<Cq*> create(Context& context, const CqSpec& spec);
    Cq(Context& context, const CqSpec& spec);

    [[nodiscard]] std::uint32_t capacity() const { return entries_.capacity() - 1; }
    [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(size_.value()); }
    [[nodiscard]] Armed armed() const { return armed_; }
    [[nodiscard]] bool has_overrun() const { return overrun_; }
    // The one call that needs no lock.
    [[nodiscard]] bool empty() const { return size_.value() == 0; }

    // Each returns how many it filled.
    std::size_t poll(std::span<ibv_wc> completions);
    std::size_t poll(std::span<Completion> completions);

    Status resize(int entries);

    // Asks for one completion event.
    void arm(bool solicited_only);

    [[nodiscard]] bool has_room() const { return size() < capacity() && !overrun_; }
    // False if the CQ has overrun, which is fatal to the QP. Polling the entry sets
    // `source.released` to `releases`.
    [[nodiscard]] bool push(const ibv_wc& wc, bool solicited, CompletionSource& source,
                            std::uint32_t releases = 0);

    // Removes the entries of a queue that is reset or destroyed.
    void purge(CompletionSource& source);

private:
    struct Entry {
        Completion completion;
        CompletionSource* source;
        std::uint32_t releases;
    };

    const Completion& pop();
    URXE_COLD bool make_room();

    Slots<Entry> entries_;
    std::uint32_t head_ = 0;
    Gauge size_;
    Armed armed_ = Armed::no;
    bool timestamps_;
    bool ignore_overrun_;
    bool overrun_ = false;
};

}  // namespace urxe
