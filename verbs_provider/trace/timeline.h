// What a JSON trace has beyond the calls: a track for each QP, a span from each post to its
// completion, and an arrow from a message to the receive that it completes.
#pragma once

#include "verbs_provider/trace/call.h"

#include <infiniband/verbs.h>

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace urxe::provider::trace {

struct SendRequest {
    std::uint64_t wr_id = 0;
    ibv_wr_opcode opcode{};
    bool is_signalled = false;
    std::uint32_t remote_qpn = 0;  // on a UD QP
};

// Follows one process's requests. Its events go to `out`, at the time that `stamp` then has.
class Timeline {
public:
    Timeline(std::string& out, const Stamp& stamp) : out_(out), stamp_(stamp) {}

    // These take a QP that urxe has accepted, or made.
    void modified(ibv_qp& qp, const ibv_qp_attr& attributes, int mask);
    void posted(ibv_qp& qp, SendRequest request);
    void posted_receive(ibv_qp& qp, std::uint64_t wr_id);
    // The requests that ibv_wr_* has built since ibv_wr_start.
    std::vector<SendRequest>& batch(ibv_qp& qp) { return track_of(qp).batch; }

    void posted_receive(const ibv_srq& srq, std::uint64_t wr_id);
    void completed(const ibv_context* context, const ibv_wc& wc);
    // Only the address of the QP or SRQ is used.
    void destroyed(const void* queue);

private:
    struct Span {
        std::string name;
        std::string id;
        std::uint64_t wr_id;
        bool is_signalled;
    };
    using Spans = std::deque<Span>;
    using Key = std::pair<const ibv_context*, std::uint32_t>;

    // The two ends of a message cannot talk of it. Each counts those of a stream, which gives the
    // same number if none is lost.
    struct Track {
        Key key;
        bool is_datagram = false;
        const ibv_srq* srq = nullptr;
        std::uint64_t stream_out = 0;  // these two are for a connected QP
        std::uint64_t stream_in = 0;
        std::map<std::uint64_t, std::uint64_t> sent;  // by stream
        std::map<std::uint64_t, std::uint64_t> received;
        Spans sends;
        Spans receives;
        std::vector<SendRequest> batch;
    };

    Track& track_of(ibv_qp& qp);
    void begin(Spans& spans, std::string name, const SendRequest& request, pid_t lane);
    void end(const Span& span, const Fields& outcome, pid_t lane);
    void end_all(Spans& spans, pid_t lane);
    bool end_receive(Spans& spans, const ibv_wc& wc, pid_t lane);
    void end_sends(Track& track, const ibv_wc& wc);
    void mark(std::uint32_t qp, std::string_view name, const Fields& fields);
    void arrow(char phase, std::uint32_t qp, std::uint64_t stream, std::uint64_t nth);

    std::string& out_;
    const Stamp& stamp_;
    Time last_mark_;
    std::uint64_t spans_made_ = 0;
    std::map<const void*, Track> tracks_;
    std::map<Key, Track*> by_number_;
    std::map<const void*, Spans> srqs_;
};

}  // namespace urxe::provider::trace
