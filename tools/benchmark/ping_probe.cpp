// A ping-pong of small messages between two processes that sleep, each with a processor.
#include "tools/benchmark/ping_end.h"
#include "tools/benchmark/tcp.h"

#include <sys/epoll.h>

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

// In microseconds, one way. Each end computes for `pause` of them before it sends, which is not
// counted.
template <class End>
double with_both_asleep(bool uses_epoll, double pause, double seconds) {
    sockaddr_in address = tcp_address("127.0.0.1", 0);
    const int listener = listen_at(address);
    start_peer([&] {
        for (End end(connect_to(address), uses_epoll);; end.send()) {
            end.receive();
            compute_for(Seconds(pause / 1e6));
        }
    });
    End end(accept_from(listener), uses_epoll);
    constexpr int round_trips = 100;
    const auto play = [&] {
        for (int count = 0; count < round_trips; ++count) {
            compute_for(Seconds(pause / 1e6));
            end.send();
            end.receive();
        }
    };
    return median_over(seconds, [&] { return microseconds_of(play) / round_trips / 2 - pause; });
}

double measure(const Arguments& arguments) {
    for (const auto& [name, take] : {std::pair{"verbs", &with_both_asleep<SleepingVerbsEnd>},
                                     {"tcp", &with_both_asleep<TcpEnd>}}) {
        if (is_command(arguments, name, 3)) {
            return take(arguments[1] == "epoll", std::stod(arguments[2]), std::stod(arguments[3]));
        }
    }
    throw std::invalid_argument("usage: ping_probe verbs|tcp block|epoll PAUSE_US SECONDS");
}

}  // namespace
}  // namespace urxe::bench

int main(int argc, char** argv) {
    return urxe::bench::print_figure(urxe::bench::measure, std::span(argv, argc));
}
