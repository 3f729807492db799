#include "verbs_provider/verbs/send_batch.h"

#include "verbs_provider/verbs/post.h"

namespace urxe::provider {

template <class Step>
void SendBatch::attempt(Step step) noexcept {
    if (error_) [[unlikely]] {
        return;
    }
    try {
        if (Status done = step(); !done) [[unlikely]] {
            error_ = std::move(done.error());
        }
    } catch (const std::bad_alloc&) {
        error_ = Error{ENOMEM, "out of memory"};
    }
}

SendBatch::Request& SendBatch::add(const QpHandle& qp, ibv_wr_opcode opcode) noexcept {
    attempt([&]() -> Status {
        if (requests_.size() == qp.object->send_queue().capacity()) [[unlikely]] {
            return fail(ENOMEM, "the batch has more requests than max_send_wr, {}",
                        requests_.size());
        }
        // Inline data is chosen by its setter, not by a flag.
        const unsigned flags = qp.wr_flags & ~static_cast<unsigned>(IBV_SEND_INLINE);
        requests_.push_back({.wr = {.wr_id = qp.wr_id, .opcode = opcode, .send_flags = flags}});
        return {};
    });
    return last();
}

SendBatch::Request& SendBatch::last() noexcept {
    if (requests_.empty()) [[unlikely]] {
        attempt([] { return Status(fail(EINVAL, "an ibv_wr_set_* call follows no request")); });
    }
    return error_ ? discarded_ : requests_.back();
}

void SendBatch::set_sges(std::span<const ibv_sge> sges) noexcept {
    Request& request = last();
    attempt([&]() -> Status {
        if (sges.size() > limits::max_sge) [[unlikely]] {
            return fail(EINVAL, "{} SGEs are more than max_sge, {}", sges.size(), limits::max_sge);
        }
        request.wr.send_flags &= ~static_cast<unsigned>(IBV_SEND_INLINE);
        request.wr.num_sge = static_cast<int>(sges.size());
        request.data = sges_.size();
        sges_.insert(sges_.end(), sges.begin(), sges.end());
        return {};
    });
}

// The program may use its buffers again at once. The one SGE gets its address in `post`.
void SendBatch::set_inline(std::span<const ibv_data_buf> buffers) noexcept {
    Request& request = last();
    attempt([&]() -> Status {
        const std::size_t start = inline_bytes_.size();
        for (const ibv_data_buf& buffer : buffers) {
            if (buffer.length > limits::max_inline - (inline_bytes_.size() - start)) [[unlikely]] {
                return fail(EINVAL, "the inline data is longer than any QP takes, {} bytes",
                            limits::max_inline);
            }
            const auto* bytes = static_cast<const std::byte*>(buffer.addr);
            inline_bytes_.insert(inline_bytes_.end(), bytes, bytes + buffer.length);
        }
        request.wr.send_flags |= IBV_SEND_INLINE;
        request.wr.num_sge = 1;
        request.data = sges_.size();
        sges_.push_back({start, static_cast<std::uint32_t>(inline_bytes_.size() - start), 0});
        return {};
    });
}

void SendBatch::abort() {
    requests_.clear();
    sges_.clear();
    inline_bytes_.clear();
    error_.reset();
    building_.unlock();
}

Status SendBatch::complete(QpHandle& qp) {
    const std::unique_ptr<SendBatch, void (*)(SendBatch*)> ending(
        this, [](SendBatch* batch) { batch->abort(); });
    if (error_) [[unlikely]] {
        return Failure(*error_);
    }
    URXE_TRY(QpHandle::admit(qp));
    return post(qp);
}

Status SendBatch::post(QpHandle& qp) {
    Posting posting(qp);
    for (Request& request : requests_) {
        ibv_send_wr& wr = request.wr;
        wr.sg_list = sges_.data() + request.data;
        if ((wr.send_flags & IBV_SEND_INLINE) != 0) {
            wr.sg_list->addr += reinterpret_cast<std::uintptr_t>(inline_bytes_.data());
        }
        URXE_TRY(posting.stage(wr, {.flush = &request.flush}));
    }
    posting.commit();
    return {};
}

}  // namespace urxe::provider
