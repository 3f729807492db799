// Ping-pongs of small messages between two processes, each with a processor.
#include "tools/benchmark/tcp.h"
#include "tools/benchmark/verbs.h"

#include <sys/epoll.h>
#include <sys/mman.h>

#include <atomic>

namespace urxe::bench {
namespace {

// Waits until a descriptor is readable, or leaves that to the read.
class Doze {
public:
    Doze(int fd, bool uses_epoll) : epoll_(uses_epoll ? ::epoll_create1(0) : -1) {
        epoll_event event{.events = EPOLLIN};
        require(!uses_epoll || ::epoll_ctl(epoll_, EPOLL_CTL_ADD, fd, &event) == 0, "epoll_ctl");
    }
    void operator()() const {
        epoll_event event{};
        require(epoll_ < 0 || ::epoll_wait(epoll_, &event, 1, -1) == 1, "epoll_wait");
    }

private:
    int epoll_;
};

class TcpEnd {
public:
    TcpEnd(int socket, bool uses_epoll) : socket_(socket), doze_(socket, uses_epoll) {}

    void send() { require(::write(socket_, &word_, sizeof word_) == sizeof word_, "write"); }
    void receive() {
        doze_();
        require(::read(socket_, &word_, sizeof word_) == sizeof word_, "read");
    }

private:
    int socket_;
    Doze doze_;
    std::uint64_t word_ = 0;
};

// Receives complete on `received`, and one send in eight on a CQ of its own.
class VerbsEnd {
public:
    VerbsEnd(const Device& device, ibv_cq* received, int socket)
        : end_(Endpoint(create_qp(device, received), device.create_buffer())
                   .connected_over(socket)) {
        end_.post_receive();
        end_.post_receive();
        trade(socket, true);
    }

    void send() {
        const bool is_signalled = ++sent_ % 8 == 0;
        end_.post(
            {.opcode = IBV_WR_SEND, .send_flags = is_signalled ? unsigned{IBV_SEND_SIGNALED} : 0},
            small_message);
        if (sent_ % 8 == 4) {
            poll_sends();
        }
    }
    void poll_sends() const { reap(end_.cq()); }
    [[nodiscard]] bool try_to_receive() const {
        ibv_wc completion;
        const bool has_come = ibv_poll_cq(end_.qp->recv_cq, 1, &completion) == 1;
        if (has_come) {
            require(completion.status == IBV_WC_SUCCESS, "a receive has failed");
            end_.post_receive();
        }
        return has_come;
    }

private:
    static ibv_qp* create_qp(const Device& device, ibv_cq* received) {
        ibv_qp_init_attr attributes{.send_cq = device.create_cq(),
                                    .recv_cq = received,
                                    .cap = {stream_depth, stream_depth, 1, 1, 0},
                                    .qp_type = IBV_QPT_RC};
        return made(ibv_create_qp(device.pd, &attributes), "ibv_create_qp");
    }

    Endpoint end_;
    unsigned sent_ = 0;
};

class SleepingVerbsEnd {
public:
    SleepingVerbsEnd(int socket, bool uses_epoll)
        : doze_(channel_->fd, uses_epoll), end_(device_, armed(cq_), socket) {}

    void send() { end_.send(); }
    void receive() {
        for (bool has_come = false; !has_come;) {
            doze_();
            void* unused = nullptr;
            require(ibv_get_cq_event(channel_, &cq_, &unused) == 0, "ibv_get_cq_event");
            ibv_ack_cq_events(armed(cq_), 1);
            while (end_.try_to_receive()) {
                has_come = true;
            }
        }
    }

private:
    static ibv_cq* armed(ibv_cq* cq) {
        succeed(ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");
        return cq;
    }

    Device device_;
    ibv_comp_channel* channel_ =
        made(ibv_create_comp_channel(device_.context), "ibv_create_comp_channel");
    ibv_cq* cq_ = device_.create_cq(stream_depth, channel_);
    Doze doze_;
    VerbsEnd end_;
};

// In microseconds, one way.
template <class End>
double with_both_asleep(bool uses_epoll, double seconds) {
    sockaddr_in address = tcp_address("127.0.0.1", 0);
    const int listener = listen_at(address);
    start_peer([&] {
        for (End end(connect_to(address), uses_epoll);; end.send()) {
            end.receive();
        }
    });
    End end(accept_from(listener), uses_epoll);
    constexpr int round_trips = 100;
    const auto play = [&] {
        for (int count = 0; count < round_trips; ++count) {
            end.send();
            end.receive();
        }
    };
    return median_over(seconds, [&] { return microseconds_of(play) / round_trips / 2; });
}

// What callgrind counts: from one end's post to the other's next.
[[gnu::noinline]] void take_counted_turn(VerbsEnd& end) {
    while (!end.try_to_receive()) {
    }
    end.send();
}

// Each end stays out of its turn until the message is there, so no spinning is counted.
double take_turns(std::size_t turns) {
    auto* posted = static_cast<std::atomic<std::size_t>*>(::mmap(
        nullptr, sizeof(std::size_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    const auto play = [&](int socket, std::size_t first) {
        pin(static_cast<int>(first % 2));
        const Device device;
        VerbsEnd end(device, device.create_cq(), socket);
        if (first == 2) {
            end.send();
            *posted = 1;
        }
        for (std::size_t turn = first; turn <= turns; turn += 2) {
            while (*posted < turn) {
            }
            take_counted_turn(end);
            *posted = turn + 1;
        }
        trade(socket, true);
    };
    play(start_partner([&](int socket) { play(socket, 1); }), 2);
    return static_cast<double>(turns);
}

double measure(const Arguments& arguments) {
    if (is_command(arguments, "turns", 1)) {
        return take_turns(std::stoul(arguments[1]));
    }
    for (const auto& [name, take] : {std::pair{"verbs", &with_both_asleep<SleepingVerbsEnd>},
                                     {"tcp", &with_both_asleep<TcpEnd>}}) {
        if (is_command(arguments, name, 2)) {
            return take(arguments[1] == "epoll", std::stod(arguments[2]));
        }
    }
    throw std::invalid_argument("usage: ping_probe verbs|tcp block|epoll SECONDS | turns COUNT");
}

}  // namespace
}  // namespace urxe::bench

int main(int argc, char** argv) {
    return urxe::bench::print_figure(urxe::bench::measure, std::span(argv, argc));
}
