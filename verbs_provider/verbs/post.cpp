#include "verbs_provider/verbs/post.h"

#include "verbs_provider/check/checker.h"
#include "verbs_provider/verbs/address.h"
#include "verbs_provider/verbs/memory.h"
#include "verbs_provider/verbs/ops.h"
#include "verbs_provider/verbs/srq.h"

namespace urxe::provider {
namespace {

// Leaves `bad` at the request that failed, also if that was by an exception, and else untouched.
template <class Request>
class Cursor {
public:
    Cursor(Request* first, Request** bad) : at_(first), bad_(bad) {}
    Cursor(const Cursor&) = delete;
    Cursor& operator=(const Cursor&) = delete;
    ~Cursor() {
        if (at_ != nullptr && bad_ != nullptr) [[unlikely]] {
            *bad_ = at_;
        }
    }

    Request*& at() { return at_; }

    template <class Post>
    Status for_each(Post post) {
        for (; at_ != nullptr; at_ = at_->next) {
            URXE_TRY(post(*at_));
        }
        return {};
    }

private:
    Request* at_;
    Request** bad_;
};

// The requests before one that is refused are carried out.
URXE_APART URXE_HOT Status post_list(QpHandle& qp, Cursor<ibv_send_wr>& requests) {
    Posting posting(qp);
    Status staged = requests.for_each([&](const ibv_send_wr& wr) { return posting.stage(wr); });
    posting.commit();
    return staged;
}

Status post_send(ibv_qp_ex& handle, ibv_send_wr* first, ibv_send_wr** bad) {
    Cursor requests(first, bad);
    URXE_TRY(QpHandle::admit(handle));
    QpHandle& qp = QpHandle::of(handle);
    if (first == nullptr || first->next != nullptr || first->opcode == IBV_WR_BIND_MW ||
        handle.qp_base.qp_type == IBV_QPT_UD || qp.binding().checker() != nullptr) {
        return post_list(qp, requests);
    }
    return requests.for_each(
        [&](const ibv_send_wr& wr) { return qp.engine().post_send(*qp.object, wr); });
}

Status post_recv(ibv_qp_ex& handle, ibv_recv_wr* first, ibv_recv_wr** bad) {
    Cursor requests(first, bad);
    URXE_TRY(QpHandle::admit(handle));
    QpHandle& qp = QpHandle::of(handle);
    return qp.engine().post_receives(*qp.object, requests.at());
}

Status post_srq_recv(ibv_srq& handle, ibv_recv_wr* first, ibv_recv_wr** bad) {
    Cursor requests(first, bad);
    URXE_TRY(SrqHandle::admit(handle));
    SrqHandle& srq = SrqHandle::of(handle);
    const Engine::ShardGuard guard(srq.engine(), *srq.object);
    return requests.for_each([&](const ibv_recv_wr& wr) { return srq.object->post(wr); });
}

// For a window of type 1, whose key the provider picks.
Status bind_mw(QpHandle& qp, MwHandle& mw, const ibv_mw_bind& bind) {
    ibv_send_wr wr = {.wr_id = bind.wr_id, .opcode = IBV_WR_BIND_MW, .send_flags = bind.send_flags};
    wr.bind_mw = {&mw, ibv_inc_rkey(mw.rkey), bind.bind_info};
    if (&mw.binding() != &qp.binding()) {
        return fail(EINVAL, "the window belongs to another context than the QP");
    }
    Posting posting(qp);
    URXE_TRY(posting.stage(wr, {.mw = mw.object}));
    posting.commit();
    return {};
}

}  // namespace

Posting::~Posting() {
    if (staged_ != 0) [[unlikely]] {
        qp_.object->abort_sends();
    }
}

Status Posting::stage(const ibv_send_wr& wr, SendExtras extras) {
    if (wr.opcode == IBV_WR_BIND_MW) [[unlikely]] {
        URXE_TRY(find_window(wr, extras));
        has_binds_ = true;
    } else if (qp_.qp_base.qp_type == IBV_QPT_UD &&
               work_info(wr.opcode).work_class == WorkClass::message) {
        const auto ah = AhHandle::find_by_pointer(qp_.binding(), wr.wr.ud.ah, "wr.ud.ah");
        URXE_TRY(ah);
        extras.ah = (*ah)->object;
    }
    Status staged = qp_.object->stage_send(wr, extras);
    if (qp_.binding().checker() != nullptr) [[unlikely]] {
        check_staged(staged);
    }
    staged_ += staged ? 1 : 0;
    return staged;
}

void Posting::check_staged(const Status& staged) const {
    const CancellationDeferred deferred;
    check::WorkCheck& work = qp_.binding().checker()->work;
    if (staged) {
        work.staged(*qp_.object, qp_.object->send_queue().tail() + staged_);
    } else if (staged.error().code == ENOMEM) {
        work.found_full(*qp_.object);
    }
}

// The program reads a window's new key from its structure as soon as the bind is posted.
void Posting::show_window_keys() const {
    const SendQueue& queue = qp_.object->send_queue();
    for (std::uint32_t count = 0; count < staged_; ++count) {
        const SendWqe& wqe = queue[queue.tail() + count];
        if (const auto* bind = std::get_if<BindRequest>(&wqe.details)) {
            const Mw& window = *qp_.object->device().find<Mw>(bind->window.index());
            static_cast<MwHandle*>(Handle::of(window))->rkey = bind->window.value();
        }
    }
}

void Posting::commit() {
    if (has_binds_) [[unlikely]] {
        show_window_keys();
    }
    if (std::exchange(staged_, 0) != 0) {
        guard_.commit_sends(*qp_.object);
    }
}

Status Posting::find_window(const ibv_send_wr& wr, SendExtras& extras) const {
    if (extras.mw == nullptr) {
        const auto mw = MwHandle::find_by_pointer(qp_.binding(), wr.bind_mw.mw, "bind_mw.mw");
        URXE_TRY(mw);
        if ((*mw)->type != IBV_MW_TYPE_2) {
            return fail(EINVAL,
                        "a window of type 1 is bound by ibv_bind_mw, not by a work request");
        }
        extras.mw = (*mw)->object;
    }
    if (wr.bind_mw.bind_info.mr != nullptr) {
        const auto mr =
            MrHandle::find_by_pointer(qp_.binding(), wr.bind_mw.bind_info.mr, "bind_info.mr");
        URXE_TRY(mr);
        extras.mr = (*mr)->object;
    }
    return {};
}

void add_post_verbs(abi::OpTable& ops) {
    add_verb<"ibv_post_send", post_send, VerbKind::data>(ops);
    add_verb<"ibv_post_recv", post_recv, VerbKind::data>(ops);
    add_verb<"ibv_post_srq_recv", post_srq_recv, VerbKind::data>(ops);
    add_verb<"ibv_bind_mw", bind_mw, VerbKind::data>(ops);
}

}  // namespace urxe::provider
