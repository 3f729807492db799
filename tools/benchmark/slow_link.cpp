// Joins two new tap interfaces by a link with a rate, a delay, and neighbours that swap places.
// urxe's own faults would not reach its rival, and many kernels lack netem.
#include "tools/benchmark/harness.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <deque>
#include <random>

namespace urxe::bench {
namespace {

constexpr double most_queued_seconds = 0.02;

struct Properties {
    double bits_per_second;
    double delay;  // in seconds, one way
    double swaps;  // a probability
};

int open_tap(std::string_view name) {
    const int fd = ::open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    ifreq request{};
    name.copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_flags = IFF_TAP | IFF_NO_PI;
    require(::ioctl(fd, TUNSETIFF, &request) == 0, "cannot make a tap interface");
    return fd;
}

class Direction {
public:
    Direction(int from, int to, const Properties& link) : from_(from), to_(to), link_(link) {}

    // Returns when the next packet is due.
    double forward(double now) {
        std::array<char, 2048> buffer{};
        for (ssize_t size = 0; (size = ::read(from_, buffer.data(), buffer.size())) > 0;) {
            if (busy_until_ - now <= most_queued_seconds) {
                enqueue({buffer.data(), static_cast<std::size_t>(size)}, now);
            }
        }
        for (; !queue_.empty() && queue_.front().due <= now; queue_.pop_front()) {
            const std::string& packet = queue_.front().bytes;
            std::ignore = ::write(to_, packet.data(), packet.size());
        }
        return queue_.empty() ? now + 1 : queue_.front().due;
    }

private:
    struct Packet {
        double due;
        std::string bytes;
    };

    void enqueue(std::string bytes, double now) {
        busy_until_ = std::max(busy_until_, now) +
                      8 * static_cast<double>(bytes.size()) / link_.bits_per_second;
        if (!queue_.empty() && std::bernoulli_distribution(link_.swaps)(random_)) {
            std::swap(bytes, queue_.back().bytes);
        }
        queue_.push_back({busy_until_ + link_.delay, std::move(bytes)});
    }

    int from_;
    int to_;
    Properties link_;
    double busy_until_ = 0;
    std::deque<Packet> queue_;
    std::minstd_rand random_{std::random_device()()};
};

double relay(const Arguments& arguments) {
    if (arguments.size() != 5) {
        throw std::invalid_argument("usage: slow_link NAME NAME MBIT DELAY_MS SWAP_PERCENT");
    }
    const Properties link{std::stod(arguments[2]) * 1e6, std::stod(arguments[3]) / 1e3,
                          std::stod(arguments[4]) / 100};
    std::array ends{pollfd{open_tap(arguments[0]), POLLIN}, pollfd{open_tap(arguments[1]), POLLIN}};
    Direction there(ends[0].fd, ends[1].fd, link);
    Direction back(ends[1].fd, ends[0].fd, link);
    for (const Stopwatch watch;;) {
        const double now = watch.seconds();
        const double wait = std::min({there.forward(now) - now, back.forward(now) - now, 0.5});
        const timespec limit{.tv_nsec = static_cast<long>(wait * 1e9)};
        ::ppoll(ends.data(), ends.size(), &limit, nullptr);
    }
}

}  // namespace
}  // namespace urxe::bench

int main(int argc, char** argv) {
    return urxe::bench::print_figure(urxe::bench::relay, std::span(argv, argc));
}
