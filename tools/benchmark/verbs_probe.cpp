// Measures what perftest cannot, as an ordinary libibverbs program. The end of the process frees
// what it creates.
#include "tools/benchmark/harness.h"

#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <array>
#include <ctime>
#include <fstream>
#include <thread>

namespace urxe::bench {
namespace {

constexpr unsigned access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
constexpr std::uint32_t message_size = 65536;
constexpr std::uint32_t stream_depth = 128;
constexpr std::uint32_t idle_depth = 16;
constexpr int loopback_ipv4_gid = 1;

template <class T>
T* made(T* object, const char* action) {
    require(object != nullptr, action);
    return object;
}

void succeed(int code, const char* action) {
    errno = code;
    require(code == 0, action);
}

ibv_context* open_device() {
    for (ibv_device** device = made(ibv_get_device_list(nullptr), "ibv_get_device_list");
         *device != nullptr; ++device) {
        if (std::string_view(ibv_get_device_name(*device)) == "urxe0") {
            return made(ibv_open_device(*device), "ibv_open_device");
        }
    }
    throw std::runtime_error("there is no device urxe0; use `urxe run`");
}

void* map_memory(std::size_t size) {
    void* memory = ::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(memory != MAP_FAILED, "mmap");
    return memory;
}

struct Device {
    [[nodiscard]] ibv_qp* create_qp(std::uint32_t depth) const {
        ibv_qp_init_attr attributes{.send_cq = cq,
                                    .recv_cq = cq,
                                    .cap = {.max_send_wr = depth,
                                            .max_recv_wr = depth,
                                            .max_send_sge = 1,
                                            .max_recv_sge = 1},
                                    .qp_type = IBV_QPT_RC};
        return made(ibv_create_qp(pd, &attributes), "ibv_create_qp");
    }

    [[nodiscard]] ibv_mr* register_memory(void* memory, std::size_t size) const {
        return made(ibv_reg_mr(pd, memory, size, access), "ibv_reg_mr");
    }

    ibv_context* context = open_device();
    ibv_pd* pd = made(ibv_alloc_pd(context), "ibv_alloc_pd");
    ibv_cq* cq = made(ibv_create_cq(context, stream_depth, nullptr, nullptr, 0), "ibv_create_cq");
};

void connect(ibv_qp* qp, std::uint32_t peer) {
    ibv_qp_attr attributes{.path_mtu = IBV_MTU_4096,
                           .dest_qp_num = peer,
                           .qp_access_flags = access,
                           .ah_attr = {.grh = {.sgid_index = loopback_ipv4_gid, .hop_limit = 64},
                                       .is_global = 1,
                                       .port_num = 1},
                           .port_num = 1,
                           .timeout = 14,
                           .retry_cnt = 7};
    require(ibv_query_gid(qp->context, 1, loopback_ipv4_gid, &attributes.ah_attr.grh.dgid) == 0,
            "ibv_query_gid");
    const auto move_to = [&](ibv_qp_state state, int mask) {
        attributes.qp_state = state;
        succeed(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask), "ibv_modify_qp");
    };
    move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    move_to(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                             IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                             IBV_QP_MAX_QP_RD_ATOMIC);
}

// Gives the other process a value, and returns the one that it gave.
template <class T>
T trade(int socket, T value) {
    require(::send(socket, &value, sizeof value, 0) == sizeof value &&
                ::recv(socket, &value, sizeof value, MSG_WAITALL) == sizeof value,
            "the other process has gone");
    return value;
}

// One of two processes that are joined by a QP for writes, and by many that stay idle.
class End {
public:
    End(int socket, std::size_t idle_qps) {
        for (std::size_t count = 0; count <= idle_qps; ++count) {
            qp_ = device_.create_qp(count == idle_qps ? stream_depth : idle_depth);
            connect(qp_, trade(socket, qp_->qp_num));
        }
        std::ranges::fill(buffer_, 'x');
        region_ = device_.register_memory(buffer_.data(), buffer_.size());
        remote_ = trade(socket, *region_);
    }

    // In Gb/s.
    [[nodiscard]] double write_for(double seconds) const {
        ibv_sge source{reinterpret_cast<std::uintptr_t>(region_->addr), message_size,
                       region_->lkey};
        ibv_send_wr request{
            .sg_list = &source,
            .num_sge = 1,
            .opcode = IBV_WR_RDMA_WRITE,
            .send_flags = IBV_SEND_SIGNALED,
            .wr = {.rdma = {reinterpret_cast<std::uintptr_t>(remote_.addr), remote_.rkey}}};
        std::size_t posted = 0;
        std::size_t completed = 0;
        const Stopwatch watch;
        while (watch.seconds() < seconds || completed < posted) {
            for (ibv_send_wr* bad = nullptr;
                 posted - completed < stream_depth && watch.seconds() < seconds; ++posted) {
                succeed(ibv_post_send(qp_, &request, &bad), "ibv_post_send");
            }
            completed += reap();
        }
        return static_cast<double>(completed) * message_size * 8 / watch.seconds() / 1e9;
    }

private:
    [[nodiscard]] std::size_t reap() const {
        std::array<ibv_wc, 16> completions{};
        const int count = ibv_poll_cq(device_.cq, completions.size(), completions.data());
        require(count >= 0, "ibv_poll_cq");
        for (const ibv_wc& completion : std::span(completions).first(count)) {
            if (completion.status != IBV_WC_SUCCESS) {
                throw std::runtime_error(ibv_wc_status_str(completion.status));
            }
        }
        return count;
    }

    Device device_;
    std::vector<char> buffer_ = std::vector<char>(message_size);
    ibv_qp* qp_ = nullptr;
    ibv_mr* region_ = nullptr;
    ibv_mr remote_{};
};

End connect_to_new_peer(std::size_t idle_qps) {
    std::array<int, 2> sockets{};
    require(::socketpair(AF_UNIX, SOCK_STREAM, 0, sockets.data()) == 0, "socketpair");
    start_peer([&] {
        const End passive(sockets[1], idle_qps);
        ::pause();
    });
    ::close(sockets[1]);
    return {sockets[0], idle_qps};
}

// In percent of a processor, after some traffic.
double idle_cpu(double seconds) {
    const End end = connect_to_new_peer(0);
    std::ignore = end.write_for(0.01);
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(Seconds(seconds));
    return static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC / seconds * 100;
}

double resident_kib() {
    std::ifstream status("/proc/self/smaps_rollup");
    for (std::string word; status >> word && word != "Rss:";) {
    }
    double kib = 0;
    require(static_cast<bool>(status >> kib), "smaps_rollup");
    return kib;
}

// In KiB.
double memory_per_qp(std::size_t qps) {
    const Device device;
    const double before = resident_kib();
    for (std::size_t count = 0; count < qps; ++count) {
        ibv_qp* qp = device.create_qp(idle_depth);
        connect(qp, qp->qp_num);
    }
    return (resident_kib() - before) / static_cast<double>(qps);
}

// In microseconds.
double registration_time(std::size_t size) {
    const Device device;
    void* memory = map_memory(size);
    std::vector<double> samples(201);
    for (double& sample : samples) {
        const Stopwatch watch;
        ibv_mr* region = device.register_memory(memory, size);
        sample = watch.seconds() * 1e6;
        succeed(ibv_dereg_mr(region), "ibv_dereg_mr");
    }
    return median(samples);
}

double pages_touched_by_registration(std::size_t size) {
    void* memory = map_memory(size);
    std::ignore = Device().register_memory(memory, size);
    std::vector<unsigned char> pages(size / ::sysconf(_SC_PAGESIZE) + 1);
    require(::mincore(memory, size, pages.data()) == 0, "mincore");
    return static_cast<double>(
        std::ranges::count_if(pages, [](unsigned char page) { return (page & 1) != 0; }));
}

double measure(const Arguments& arguments) {
    const auto is = [&](std::string_view name, std::size_t values) {
        return arguments.size() == values + 1 && arguments[0] == name;
    };
    if (is("stream", 2)) {
        return connect_to_new_peer(std::stoul(arguments[1])).write_for(std::stod(arguments[2]));
    }
    if (is("idle", 1)) {
        return idle_cpu(std::stod(arguments[1]));
    }
    if (is("qp-memory", 1)) {
        return memory_per_qp(std::stoul(arguments[1]));
    }
    if (is("register", 1)) {
        return registration_time(std::stoul(arguments[1]));
    }
    if (is("touched", 1)) {
        return pages_touched_by_registration(std::stoul(arguments[1]));
    }
    if (is("open", 0)) {
        const Stopwatch watch;
        open_device();
        return watch.seconds() * 1e3;
    }
    throw std::invalid_argument(
        "usage: verbs_probe stream IDLE_QPS SECONDS | idle SECONDS | qp-memory QPS | register "
        "BYTES | touched BYTES | open");
}

}  // namespace
}  // namespace urxe::bench

int main(int argc, char** argv) {
    return urxe::bench::print_figure(urxe::bench::measure, std::span(argv, argc));
}
