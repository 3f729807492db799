// Random work in one direction of a connection, and a model of what must come of it.
#pragma once

#include "tests/sim/endpoint.h"

#include <deque>

namespace urxe::sim {

// A scatter list with gaps between its pieces, which must stay as they are.
class Scattered {
public:
    Scattered(Pd& pd, std::uint32_t length, Dice& dice);

    [[nodiscard]] const std::vector<ibv_sge>& sges() const { return sges_; }
    void fill(std::string_view content);
    // Throws if a gap has changed.
    [[nodiscard]] std::string content() const;

private:
    Buffer buffer_;
    std::vector<ibv_sge> sges_;
};

// Each call throws when it sees something that the model does not allow.
class Stream {
public:
    Stream(const Endpoint& sender, const Endpoint& receiver, const Tuning& tuning, Dice& dice)
        : sender_(sender), receiver_(receiver), tuning_(tuning), dice_(dice) {}
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;
    virtual ~Stream() = default;

    // Posts one more request, unless the send queue is full.
    bool post(bool signalled);
    // Does some of what the two programs would: polls, posts receives, drains the send queue.
    void tend();
    [[nodiscard]] virtual bool is_done() const { return requests_.empty(); }
    // When the network has come to rest.
    virtual void check_end() = 0;

protected:
    struct Request {
        Work work;
        std::unique_ptr<Scattered> local;
        std::uint32_t length = 0;
        std::optional<std::string> answer;  // that a read or an atomic must bring
    };

    virtual void compose(Request& request) = 0;
    virtual void post_receives() = 0;
    virtual void on_receive(const ibv_wc& wc) = 0;

    std::uint32_t pick_length(std::uint32_t most);
    // Gives the request data to send, and returns it.
    std::string load(Request& request, std::uint32_t length);
    void expect_answer(Request& request, std::string answer);

    const Endpoint& sender_;
    const Endpoint& receiver_;
    Tuning tuning_;
    Dice& dice_;
    std::deque<Request> requests_;  // until their completions are polled

private:
    void on_completion(const ibv_wc& wc);

    std::uint64_t posted_ = 0;
    std::uint32_t unsignalled_ = 0;
};

// RC and XRC: everything happens once, and in order.
std::unique_ptr<Stream> make_reliable_stream(const Endpoint& sender, const Endpoint& receiver,
                                             const Tuning& tuning, Dice& dice);
// UC and UD: what arrives is whole and right. Without `may_lose`, all arrives, in order.
std::unique_ptr<Stream> make_unreliable_stream(const Endpoint& sender, const Endpoint& receiver,
                                               const Tuning& tuning, Dice& dice, bool may_lose);

}  // namespace urxe::sim
