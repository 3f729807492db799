// The requests that ibv_wr_* builds between ibv_wr_start and ibv_wr_complete. They wait outside the
// device, since the program may call other verbs in between.
#pragma once

#include "rxe/queue/send_wqe.h"

#include <mutex>
#include <optional>
#include <span>
#include <vector>

namespace urxe::provider {

class QpHandle;

// Its memory is reused from batch to batch. The first mistake fails the whole batch.
class SendBatch {
public:
    struct Request {
        ibv_send_wr wr;
        FlushRequest flush;
        std::size_t data;  // where its scatter list begins
    };

    // One thread at a time builds on a QP, from `start` until `abort` or `complete`.
    void start() { building_.lock(); }
    void abort();
    // Posts all of the requests, or none.
    Status complete(QpHandle& qp);

    Request& add(const QpHandle& qp, ibv_wr_opcode opcode) noexcept;
    // These are about the request that was added last.
    Request& last() noexcept;
    void set_sges(std::span<const ibv_sge> sges) noexcept;
    void set_inline(std::span<const ibv_data_buf> buffers) noexcept;

private:
    template <class Step>
    void attempt(Step step) noexcept;
    Status post(QpHandle& qp);

    std::mutex building_;
    std::vector<Request> requests_;
    std::vector<ibv_sge> sges_;
    std::vector<std::byte> inline_bytes_;
    std::optional<Error> error_;
    Request discarded_{};  // takes what is built after a mistake
};

// The IBV_QP_EX_WITH_* flags that a QP of this type can have.
std::uint64_t send_ops_of(ibv_qp_type type);
// EOPNOTSUPP if the profile lacks one of those.
Status check_send_ops(const Profile& profile, std::uint64_t flags);

// Gives the QP a batch, and ibv_wr_start with its companions.
void add_send_builders(QpHandle& qp);

}  // namespace urxe::provider
