// The model of RC and XRC: the peer's memory is as if each request ran at the moment of its
// posting.
#include "tests/sim/stream.h"

#include <endian.h>

namespace urxe::sim {
namespace {

constexpr std::uint32_t target_size = 160 * 1024;
constexpr std::uint32_t word_size = 8;

std::string bytes_of(std::uint64_t word) {
    return {reinterpret_cast<const char*>(&word), sizeof word};
}

class ReliableStream final : public Stream {
public:
    using Stream::Stream;

    [[nodiscard]] bool is_done() const override { return Stream::is_done() && messages_.empty(); }
    void check_end() override { expect(target_.data == model_, "the peer's memory is wrong"); }

private:
    // What one receive must complete with.
    struct Message {
        ibv_wr_opcode opcode;
        std::uint64_t id;
        std::string data;
        std::unique_ptr<Scattered> buffer;
    };

    void compose(Request& request) override {
        Work& work = request.work;
        work.opcode = dice_.pick({IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE,
                                  IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ, IBV_WR_RDMA_READ,
                                  IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP,
                                  dice_.pick({wr_atomic_write, wr_flush}),
                                  dice_.pick({IBV_WR_BIND_MW, IBV_WR_LOCAL_INV})});
        work.immediate = static_cast<std::uint32_t>(work.id);
        work.srqn = receiver_.srq != nullptr ? receiver_.srq->number() : 0;
        if (const WorkInfo& info = work_info(work.opcode); info.work_class == WorkClass::local) {
            work.extras.mw = &window_;
            work.immediate = fast_.key().value();
        } else if (info.operation == Operation::send) {
            messages_.push_back({work.opcode, work.id, load(request, pick_length(target_size))});
        } else if (info.operation == Operation::write) {
            const std::string data = load(request, pick_length(target_size));
            change(work, aim(work, request.length, 1), data);
            if (info.extension == Extension::immediate) {
                messages_.push_back({work.opcode, work.id, data});
            }
        } else if (info.operation == Operation::read) {
            const std::uint32_t length = pick_length(target_size);
            expect_answer(request, model_.substr(aim(work, length, 1), length));
        } else {
            compose_on_word(request, aim(work, word_size, word_size));
        }
    }

    void compose_on_word(Request& request, std::uint32_t offset) {
        static constexpr FlushRequest flush{word_size, placement_global, selectivity_range};
        Work& work = request.work;
        if (work.opcode == wr_flush) {
            work.extras.flush = &flush;
            return;
        }
        if (work.opcode == wr_atomic_write) {
            change(work, offset, load(request, word_size));
            return;
        }
        std::uint64_t word = 0;
        std::memcpy(&word, &model_[offset], word_size);
        expect_answer(request, bytes_of(word));
        work.compare_add = dice_.pick({word, dice_.bits()});
        work.swap = dice_.bits();
        if (work.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
            change(work, offset, bytes_of(word + work.compare_add));
        } else if (work.compare_add == word) {
            change(work, offset, bytes_of(work.swap));
        }
    }

    // Mostly near the start, where requests meet.
    std::uint32_t aim(Work& work, std::uint32_t length, std::uint32_t alignment) {
        const std::uint32_t reach = std::min(target_size - length, dice_.pick({64U, target_size}));
        const std::uint32_t offset = dice_.below(reach + 1) / alignment * alignment;
        work.remote = target_.at(offset);
        return offset;
    }

    // Without a fence, a read may see what a later request does.
    void change(Work& work, std::uint32_t offset, const std::string& data) {
        model_.replace(offset, data.size(), data);
        for (const Request& earlier : requests_) {
            const std::uint64_t from = earlier.work.remote.address;
            if (earlier.work.opcode == IBV_WR_RDMA_READ &&
                from < work.remote.address + data.size() &&
                work.remote.address < from + earlier.length) {
                work.flags |= IBV_SEND_FENCE;
            }
        }
    }

    // Often too late, so that the sender is told to wait.
    void post_receives() override {
        for (; posted_ < std::min<std::size_t>(messages_.size(), 16) && dice_.chance(eagerness_);
             ++posted_) {
            Message& message = messages_[posted_];
            const auto size = static_cast<std::uint32_t>(message.data.size());
            message.buffer = std::make_unique<Scattered>(
                receiver_.node.pd(), is_write(message) ? 0 : size + dice_.pick({0U, 9U}), dice_);
            receiver_.receive(message.buffer->sges(), message.id);
        }
    }

    void on_receive(const ibv_wc& wc) override {
        expect(posted_ > 0 && wc.wr_id == messages_.front().id, "message {} came out of turn",
               wc.wr_id);
        const Message& message = messages_.front();
        const bool has_immediate = message.opcode != IBV_WR_SEND;
        expect(wc.byte_len == message.data.size() &&
                   wc.opcode == (is_write(message) ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV) &&
                   wc.wc_flags == (has_immediate ? unsigned{IBV_WC_WITH_IMM} : 0U) &&
                   (!has_immediate || be32toh(wc.imm_data) == message.id),
               "message {} has the wrong completion", message.id);
        const std::string content = message.buffer->content();
        expect(is_write(message) ||
                   content == message.data + std::string(content.size() - wc.byte_len, '.'),
               "message {} has the wrong data", message.id);
        messages_.pop_front();
        --posted_;
    }

    static bool is_write(const Message& message) {
        return message.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
    }

    std::string model_ = noise(target_size, dice_.below(UINT32_MAX));
    Buffer target_{receiver_.node.pd(), model_};
    Mw& window_ = must(Mw::create(sender_.node.pd(), IBV_MW_TYPE_1));
    Mr& fast_ = must(Mr::create_fast(sender_.node.pd(), 1));
    double eagerness_ = dice_.pick({0.1, 0.7, 1.0});
    std::deque<Message> messages_;
    std::size_t posted_ = 0;  // how many of them have their receive
};

}  // namespace

std::unique_ptr<Stream> make_reliable_stream(const Endpoint& sender, const Endpoint& receiver,
                                             const Tuning& tuning, Dice& dice) {
    return std::make_unique<ReliableStream>(sender, receiver, tuning, dice);
}

}  // namespace urxe::sim
