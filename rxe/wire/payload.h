// The data of a burst: a view of the pieces of memory that hold it.
#pragma once

#include "rxe/types.h"

#include <algorithm>
#include <cassert>
#include <cstdint>
#include <cstring>

namespace urxe {

// As memmove, but a word or two cost no call.
inline void move_bytes(std::byte* target, Bytes source) {
    std::uint64_t head = 0;
    std::uint64_t tail = 0;
    if (const std::size_t gap = source.size() - sizeof tail; gap <= sizeof head) {
        std::memcpy(&head, source.data(), sizeof head);
        std::memcpy(&tail, source.data() + gap, sizeof tail);
        std::memcpy(target, &head, sizeof head);
        std::memcpy(target + gap, &tail, sizeof tail);
    } else {
        std::memmove(target, source.data(), source.size());
    }
}

// Consumed from the front. The view is valid only during the call that it is passed to.
class Payload {
public:
    Payload() = default;
    explicit Payload(Bytes bytes)
        : front_(bytes), size_(static_cast<std::uint32_t>(bytes.size())) {}
    // `size` is the sum of the pieces, none of which is empty.
    Payload(std::span<const Bytes> pieces, std::uint32_t size)
        : next_(pieces.data()), size_(size) {}

    [[nodiscard]] std::uint32_t size() const { return size_; }
    [[nodiscard]] bool empty() const { return size_ == 0; }

    // Removes and returns the next contiguous bytes: at least one, and at most `limit`.
    Bytes take(std::size_t limit) {
        assert(!empty() && limit > 0);
        if (front_.empty()) {
            front_ = *next_++;
        }
        const Bytes taken = front_.first(std::min({limit, front_.size(), std::size_t{size_}}));
        front_ = front_.subspan(taken.size());
        size_ -= static_cast<std::uint32_t>(taken.size());
        return taken;
    }

    void skip(std::size_t count) {
        while (count > 0) {
            count -= take(count).size();
        }
    }

    // The first `count` bytes, which stay in this payload too.
    [[nodiscard]] Payload first(std::uint32_t count) const {
        assert(count <= size_);
        Payload head = *this;
        head.size_ = count;
        return head;
    }

    // Removes as many bytes as fill `target`.
    void copy_to(MutableBytes target) {
        while (!target.empty()) {
            const Bytes piece = take(target.size());
            move_bytes(target.data(), piece);
            target = target.subspan(piece.size());
        }
    }
    // The same, with stores that bypass the cache.
    void stream_to(MutableBytes target);

private:
    Bytes front_;
    const Bytes* next_ = nullptr;
    std::uint32_t size_ = 0;
};

}  // namespace urxe
