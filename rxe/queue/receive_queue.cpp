#include "rxe/queue/receive_queue.h"

#include <algorithm>
#include <utility>

namespace urxe {

Status ReceiveQueue::post(const ibv_recv_wr& wr) {
    if (static_cast<std::uint32_t>(wr.num_sge) > max_sge_) [[unlikely]] {
        return fail(EINVAL, "num_sge is {}, and the queue takes 0 to {}", wr.num_sge, max_sge_);
    }
    if (wr.num_sge > 0 && wr.sg_list == nullptr) [[unlikely]] {
        return fail(EINVAL, "num_sge is {}, but sg_list is null", wr.num_sge);
    }
    if (size() == capacity()) [[unlikely]] {
        return fail(ENOMEM, "the receive queue is full: it holds {} requests", size());
    }
    append(wr.wr_id, {wr.sg_list, static_cast<std::size_t>(wr.num_sge)});
    return {};
}

void ReceiveQueue::append(std::uint64_t wr_id, std::span<const ibv_sge> sges) {
    auto* entry =
        new (slots_.address(tail_++)) Entry{wr_id, static_cast<std::uint32_t>(sges.size())};
    for (ibv_sge* kept = entry->sges(); const ibv_sge& sge : sges) {
        *kept++ = sge;
    }
}

void ReceiveQueue::take(ReceiveRequest& request) {
    Entry& entry = slots_[head_++];
    request.wr_id = entry.wr_id;
    request.sge_count = entry.sge_count;
    request.capacity = 0;
    for (std::uint32_t i = 0; i < entry.sge_count; ++i) {
        request.sge_storage[i] = entry.sges()[i];
        request.capacity += entry.sges()[i].length;
    }
}

void ReceiveQueue::resize(std::uint32_t max_wr, std::uint32_t most_wr) {
    ReceiveQueue resized(max_wr, most_wr, max_sge_);
    for (; !empty(); ++head_) {
        Entry& entry = slots_[head_];
        resized.append(entry.wr_id, {entry.sges(), entry.sge_count});
    }
    *this = std::move(resized);
}

}  // namespace urxe
