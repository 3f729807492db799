// Asking a silent peer's process what it knows, if that is a process of this device.
#pragma once

#include "rxe/qp_report.h"

#include <boost/intrusive/set.hpp>

#include <optional>

namespace urxe {

class Qp;

// On hardware a NIC answers whatever its program does. Here the peer may be waiting for a core or
// for room, or be stopped in a debugger. So its silence counts only once it has reported, after
// taking in all that had arrived, that it has nothing to say.
class Inquiry : public boost::intrusive::set_base_hook<
                    boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
public:
    explicit Inquiry(Qp& qp) : qp_(qp) {}

    // Forgets the last answer. Does nothing for a peer on another device.
    void ask(Time now);
    // The peer has been heard from.
    void cancel() {
        unlink();
        report_.reset();
    }

    // Whether the question is out, and too young to be asked again.
    [[nodiscard]] bool is_pending(Time now) const;
    // Whether nothing but the peer's QP or the network can be the cause of the silence.
    [[nodiscard]] bool confirms_silence();
    [[nodiscard]] const std::optional<QpReport>& report() const { return report_; }

private:
    friend class Inquiries;

    Qp& qp_;
    Qpn peer_;
    Time asked_;
    std::optional<QpReport> report_;
    std::uint32_t overflows_ = 0;  // of both ends' sockets, when last compared
};

// The inquiries of one shard that wait for an answer.
class Inquiries {
public:
    void add(Inquiry& inquiry) { waiting_.insert(inquiry); }
    void learn(const QpReport& report);

private:
    struct PeerOf {
        using type = Qpn;
        type operator()(const Inquiry& inquiry) const { return inquiry.peer_; }
    };

    boost::intrusive::multiset<Inquiry, boost::intrusive::key_of_value<PeerOf>,
                               boost::intrusive::constant_time_size<false>>
        waiting_;
};

}  // namespace urxe
