#include "rxe/transport/inquiry.h"

#include "rxe/qp.h"

namespace urxe {

void Inquiry::ask(Time now) {
    cancel();
    if (qp_.shard().links().is_on_device(qp_.route().destination)) {
        peer_ = qp_.peer();
        asked_ = now;
        qp_.shard().inquiries().add(*this);
        qp_.shard().links().inquire(peer_, now);
    }
}

// A question can be lost, if the broker dies or a stopped process has too many. So it expires.
bool Inquiry::is_pending(Time now) const {
    return is_linked() && now - asked_ < std::chrono::milliseconds(500);
}

bool Inquiry::confirms_silence() {
    Links& links = qp_.shard().links();
    if (!links.is_on_device(qp_.route().destination)) {
        return true;
    }
    if (!report_) {
        return false;
    }
    if (!report_->can_answer(qp_.number())) {
        return true;
    }
    const std::uint32_t overflows = report_->overflows + links.overflows();
    return std::exchange(overflows_, overflows) == overflows && !report_->owes_replies;
}

// The answer to an earlier question says nothing about packets that were sent since.
void Inquiries::learn(const QpReport& report) {
    for (auto [next, end] = waiting_.equal_range(report.number); next != end;) {
        if (Inquiry& inquiry = *next++; inquiry.asked_ <= Time(report.asked_at)) {
            inquiry.unlink();
            inquiry.report_ = report;
        }
    }
}

}  // namespace urxe
