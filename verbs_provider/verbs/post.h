// Posting work requests.
#pragma once

#include "verbs_provider/verbs/qp.h"

namespace urxe::provider {

// Send requests on their way into one QP, under its shard's lock. Those that were not committed
// when it ends are dropped.
class Posting {
public:
    explicit Posting(QpHandle& qp) : guard_(qp.engine(), *qp.object), qp_(qp) {}
    Posting(const Posting&) = delete;
    Posting& operator=(const Posting&) = delete;
    ~Posting();

    // Takes this one request, not those that follow it. The handles that it names are looked up,
    // unless `extras` has their objects.
    Status stage(const ibv_send_wr& wr, SendExtras extras = {});
    void commit();

private:
    URXE_APART Status find_window(const ibv_send_wr& wr, SendExtras& extras) const;
    URXE_APART void check_staged(const Status& staged) const;
    URXE_APART void show_window_keys() const;

    Engine::ShardGuard guard_;
    QpHandle& qp_;
    std::uint32_t staged_ = 0;
    bool has_binds_ = false;
};

}  // namespace urxe::provider
