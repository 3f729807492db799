#include "tests/sim/stream.h"

namespace urxe::sim {
namespace {

constexpr std::uint32_t most_pieces = 4;
constexpr std::string_view gap = "...";

}  // namespace

Scattered::Scattered(Pd& pd, std::uint32_t length, Dice& dice)
    : buffer_(pd, length + (most_pieces + 1) * gap.size()) {
    std::size_t offset = gap.size();
    for (std::uint32_t left = dice.below(most_pieces) + (length > 0 ? 1 : 0); left > 0; --left) {
        const std::uint32_t size = left == 1 ? length : dice.below(length + 1);
        sges_.push_back(buffer_.sge(offset, size));
        offset += size + gap.size();
        length -= size;
    }
}

void Scattered::fill(std::string_view content) {
    for (const ibv_sge& sge : sges_) {
        content.remove_prefix(content.copy(reinterpret_cast<char*>(sge.addr), sge.length));
    }
}

std::string Scattered::content() const {
    std::string content;
    for (const ibv_sge& sge : sges_) {
        const auto* piece = reinterpret_cast<const char*>(sge.addr);
        expect(std::string_view(piece - gap.size(), gap.size()) == gap &&
                   std::string_view(piece + sge.length, gap.size()) == gap,
               "bytes beside a scatter list have changed");
        content.append(piece, sge.length);
    }
    return content;
}

bool Stream::post(bool signalled) {
    const std::uint32_t depth = sender_.qp.capabilities().max_send_wr;
    if (requests_.size() == depth) {
        return false;
    }
    signalled = signalled || unsignalled_ + 1 == depth || dice_.chance(0.5);
    unsignalled_ = signalled ? 0 : unsignalled_ + 1;
    Request request{.work = {.flags = (signalled ? unsigned{IBV_SEND_SIGNALED} : 0U) |
                                      (dice_.chance(0.1) ? unsigned{IBV_SEND_FENCE} : 0U) |
                                      (dice_.chance(0.1) ? unsigned{IBV_SEND_SOLICITED} : 0U),
                             .id = posted_++}};
    compose(request);
    const SendExtras& extras = request.work.extras;
    if (extras.ah == nullptr && extras.mw == nullptr && extras.mr == nullptr &&
        extras.flush == nullptr && dice_.chance(0.5)) {
        sender_.post_and_transmit(request.work);
    } else {
        sender_.post(request.work);
    }
    if ((request.work.flags & IBV_SEND_INLINE) != 0) {
        request.local.reset();
    }
    requests_.push_back(std::move(request));
    return true;
}

void Stream::tend() {
    if (sender_.qp.state() == IBV_QPS_RTS && dice_.chance(0.02)) {
        sender_.move_to(IBV_QPS_SQD);
    } else if (sender_.qp.state() == IBV_QPS_SQD && sender_.qp.query().sq_draining == 0) {
        sender_.move_to(IBV_QPS_RTS);
    }
    for (const ibv_wc& wc : poll_all(sender_.send_cq)) {
        on_completion(wc);
    }
    for (const ibv_wc& wc : poll_all(receiver_.recv_cq)) {
        expect(wc.status == IBV_WC_SUCCESS, "a receive failed with {}", name_of(wc.status));
        expect(wc.qp_num == receiver_.qp.number().value(), "a receive names the wrong QP");
        on_receive(wc);
    }
    post_receives();
}

// A completion also stands for the unsignalled requests before it.
void Stream::on_completion(const ibv_wc& wc) {
    expect(wc.status == IBV_WC_SUCCESS, "request {} failed with {}", wc.wr_id, name_of(wc.status));
    for (bool signalled = false; !signalled; requests_.pop_front()) {
        expect(!requests_.empty(), "request {} completed, and was not outstanding", wc.wr_id);
        const Request& request = requests_.front();
        const Work& work = request.work;
        signalled = (work.flags & IBV_SEND_SIGNALED) != 0;
        expect(signalled == (work.id == wc.wr_id), "request {} completed out of turn", wc.wr_id);
        expect(!signalled || (wc.opcode == work_info(work.opcode).completion &&
                              wc.byte_len == request.length),
               "request {} completed with the wrong opcode or length", work.id);
        expect(!request.answer || request.local->content() == *request.answer,
               "request {}, a {}, brought the wrong data", work.id, work_info(work.opcode).name);
    }
}

std::uint32_t Stream::pick_length(std::uint32_t most) {
    const auto around = [this](std::uint32_t size) { return size - 1 + dice_.below(3); };
    const std::uint32_t mtu = mtu_bytes(tuning_.mtu);
    if (dice_.chance(0.02)) {  // more than a burst
        return std::min(most, dice_.pick({around(64 * mtu), around(max_burst_bytes),
                                          dice_.below(std::uint64_t{140} * mtu)}));
    }
    return std::min(most, dice_.pick({dice_.below(2), dice_.below(300), around(mtu),
                                      around(2 * mtu), dice_.below(std::uint64_t{6} * mtu)}));
}

std::string Stream::load(Request& request, std::uint32_t length) {
    std::string data = noise(length, dice_.below(UINT32_MAX));
    request.local = std::make_unique<Scattered>(sender_.node.pd(), length, dice_);
    request.local->fill(data);
    request.work.sges = request.local->sges();
    request.length = length;
    if (length <= sender_.qp.capabilities().max_inline_data && dice_.chance(0.5)) {
        request.work.flags |= IBV_SEND_INLINE;
    }
    return data;
}

void Stream::expect_answer(Request& request, std::string answer) {
    request.length = static_cast<std::uint32_t>(answer.size());
    request.local = std::make_unique<Scattered>(sender_.node.pd(), request.length, dice_);
    request.work.sges = request.local->sges();
    request.answer = std::move(answer);
}

}  // namespace urxe::sim
