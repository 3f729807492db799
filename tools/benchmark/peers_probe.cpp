// What it costs to have many peers.
#include "tools/benchmark/verbs.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <thread>

namespace urxe::bench {
namespace {

using namespace std::chrono_literals;

constexpr std::uint32_t qkey = 1;
constexpr std::uint32_t datagrams_in_a_batch = 64;
constexpr std::uint32_t writes_in_a_round = 16;  // to each peer: a large one, and then small ones

Endpoint open_datagram_end(const Device& device) {
    ibv_qp* qp = device.create_qp(device.create_cq(), stream_depth, IBV_QPT_UD);
    const ibv_qp_attr attributes{.qkey = qkey, .port_num = 1};
    move_to(qp, IBV_QPS_INIT, attributes, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    move_to(qp, IBV_QPS_RTR, attributes, 0);
    move_to(qp, IBV_QPS_RTS, attributes, IBV_QP_SQ_PSN);
    return {qp, device.create_buffer()};
}

void receive_datagrams(int socket) {
    pin(0);
    const Endpoint end = open_datagram_end(Device());
    for (std::uint32_t count = 0; count < stream_depth; ++count) {
        end.post_receive();
    }
    trade(socket, end.qp->qp_num);
    for (;;) {
        reap(end.cq(), [&](const ibv_wc&) { end.post_receive(); });
    }
}

// The sender's microseconds for one. The peers share a processor, and catch up between batches.
double datagram_time(std::size_t peers, double seconds) {
    std::vector<std::uint32_t> qpns(peers);
    std::ranges::generate(qpns, [] { return trade(start_partner(receive_datagrams), 0U); });
    pin(1);
    const Device device;
    const Endpoint end = open_datagram_end(device);
    ibv_ah_attr address = loopback_address(device.context);
    ibv_ah* handle = made(ibv_create_ah(device.pd, &address), "ibv_create_ah");
    const auto send_batch = [&] {
        for (std::size_t turn = 0; turn < datagrams_in_a_batch; ++turn) {
            end.post({.opcode = IBV_WR_SEND, .wr = {.ud = {handle, qpns[turn % peers], qkey}}},
                     small_message);
        }
        await(end.cq(), datagrams_in_a_batch);
    };
    return median_over(seconds, [&] {
        std::this_thread::sleep_for(1ms);
        return microseconds_of(send_batch) / datagrams_in_a_batch;
    });
}

template <class T>
std::span<T> share_with_children(std::size_t count) {
    void* memory = ::mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "mmap");
    return {static_cast<T*>(memory), count};
}

// Processes that each write to every other at once.
class AllToAll {
public:
    explicit AllToAll(std::size_t size)
        : size_(size), cards_(share_with_children<Card>(size * size)) {
        pthread_barrierattr_t attributes;
        pthread_barrierattr_init(&attributes);
        pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
        succeed(pthread_barrier_init(barrier_, &attributes, static_cast<unsigned>(size)),
                "pthread_barrier_init");
    }

    void take_part(std::size_t rank, std::size_t rounds) const {
        const std::vector<Endpoint> ends = join(rank);
        for (std::size_t round = 0; round < rounds; ++round) {
            for (const Endpoint& end : ends) {
                for (std::uint32_t count = 0; count < writes_in_a_round; ++count) {
                    end.post(IBV_WR_RDMA_WRITE, count == 0 ? large_message : small_message);
                }
            }
            await(ends.front().cq(), size_ * writes_in_a_round);
        }
        pthread_barrier_wait(barrier_);
    }

private:
    // With a QP to each rank, its own too.
    [[nodiscard]] std::vector<Endpoint> join(std::size_t rank) const {
        const Device device;
        ibv_cq* cq = device.create_cq(size_ * writes_in_a_round);
        ibv_mr* buffer = device.create_buffer();
        std::vector<Endpoint> ends;
        for (Card& card : cards_.subspan(rank * size_, size_)) {
            card = ends.emplace_back(device.create_qp(cq, writes_in_a_round), buffer).card();
        }
        pthread_barrier_wait(barrier_);
        for (std::size_t peer = 0; peer < size_; ++peer) {
            ends[peer].connect_to(cards_[peer * size_ + rank]);
        }
        pthread_barrier_wait(barrier_);
        return ends;
    }

    std::size_t size_;
    std::span<Card> cards_;
    pthread_barrier_t* barrier_ = share_with_children<pthread_barrier_t>(1).data();
};

double host_mib(std::string_view label) {
    return read_figure("/proc/meminfo", label) / 1024;
}

// The most by which the host's shared memory grows, in MiB. That counts pages that nobody has
// mapped too.
double all_to_all_memory(std::size_t processes, std::size_t rounds) {
    const AllToAll group(processes);
    const double affordable = host_mib("MemAvailable:") / 2;
    const double before = host_mib("Shmem:");
    for (std::size_t rank = 0; rank < processes; ++rank) {
        start_child([&] { group.take_part(rank, rounds); });
    }
    double most = 0;
    for (std::size_t running = processes; running > 0; std::this_thread::sleep_for(10ms)) {
        most = std::max(most, host_mib("Shmem:") - before);
        if (most > affordable) {
            throw std::runtime_error(fmt::format("stopped at {:.0f} MiB, to spare the host", most));
        }
        for (int status = 0; ::waitpid(-1, &status, WNOHANG) > 0; --running) {
            if (status != 0) {
                throw std::runtime_error("a process has failed");
            }
        }
    }
    return most;
}

double measure(const Arguments& arguments) {
    if (is_command(arguments, "datagrams", 2)) {
        return datagram_time(std::stoul(arguments[1]), std::stod(arguments[2]));
    }
    if (is_command(arguments, "memory", 2)) {
        return all_to_all_memory(std::stoul(arguments[1]), std::stoul(arguments[2]));
    }
    throw std::invalid_argument(
        "usage: peers_probe datagrams PEERS SECONDS | memory PROCESSES ROUNDS");
}

}  // namespace
}  // namespace urxe::bench

int main(int argc, char** argv) {
    return urxe::bench::print_figure(urxe::bench::measure, std::span(argv, argc));
}
