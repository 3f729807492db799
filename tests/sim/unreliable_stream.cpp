// The model of UC and UD: each message says in its immediate data which one it is.
#include "tests/sim/stream.h"

#include <endian.h>

namespace urxe::sim {
namespace {

class UnreliableStream final : public Stream {
public:
    UnreliableStream(const Endpoint& sender, const Endpoint& receiver, const Tuning& tuning,
                     Dice& dice, bool may_lose)
        : Stream(sender, receiver, tuning, dice), may_lose_(may_lose) {}

    void check_end() override {
        expect(may_lose_ || arrived_ == messages_.size(), "only {} of {} messages arrived",
               arrived_, messages_.size());
    }

private:
    struct Message {
        std::string data;
        std::unique_ptr<Buffer> target;  // of a write
    };

    void compose(Request& request) override {
        Work& work = request.work;
        Message& message = messages_.emplace_back(Message{load(request, pick_length(most_))});
        work.opcode = IBV_WR_SEND_WITH_IMM;
        work.immediate = static_cast<std::uint32_t>(work.id);
        work.qp = receiver_.qp.number();
        work.extras.ah = &ah_;
        if (!is_ud_ && dice_.chance(0.5)) {
            message.target = std::make_unique<Buffer>(receiver_.node.pd(), message.data.size());
            work.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
            work.remote = message.target->at();
        }
        post_receives();
    }

    void post_receives() override {
        while (arrived_ + buffers_.size() < messages_.size() &&
               buffers_.size() < receiver_.qp.capabilities().max_recv_wr) {
            buffers_.emplace_back(receiver_.node.pd(), grh_size_ + most_, dice_);
            receiver_.receive(buffers_.back().sges(), arrived_ + buffers_.size());
        }
    }

    void on_receive(const ibv_wc& wc) override {
        const std::uint32_t id = be32toh(wc.imm_data);
        expect(may_lose_ ? id < messages_.size() : id == arrived_, "message {} came out of turn",
               id);
        expect(wc.wr_id == ++arrived_, "receive {} completed out of turn", wc.wr_id);
        const Message& message = messages_[id];
        expect(wc.byte_len == grh_size_ + message.data.size() &&
                   wc.src_qp == sender_.qp.number().value(),
               "message {} has the wrong completion", id);
        const std::string received =
            buffers_.front().content().substr(grh_size_, message.data.size());
        expect((message.target ? message.target->data : received) == message.data,
               "message {} has the wrong data", id);
        buffers_.pop_front();
    }

    bool may_lose_;
    bool is_ud_ = sender_.qp.type() == IBV_QPT_UD;
    std::uint32_t grh_size_ = is_ud_ ? sizeof(ibv_grh) : 0;
    std::uint32_t most_ = is_ud_ ? 4096 : max_burst_bytes + 1;
    Ah& ah_ = must(Ah::create(
        sender_.node.pd(),
        address_vector(gid_of(receiver_.node.number(), tuning_.gid_index), tuning_.gid_index)));
    std::vector<Message> messages_;
    std::deque<Scattered> buffers_;
    std::size_t arrived_ = 0;
};

}  // namespace

std::unique_ptr<Stream> make_unreliable_stream(const Endpoint& sender, const Endpoint& receiver,
                                               const Tuning& tuning, Dice& dice, bool may_lose) {
    return std::make_unique<UnreliableStream>(sender, receiver, tuning, dice, may_lose);
}

}  // namespace urxe::sim
