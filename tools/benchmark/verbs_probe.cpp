// What objects cost: in time, in memory, and to a stream beside them.
#include "tools/benchmark/verbs.h"

#include <sys/mman.h>

#include <ctime>
#include <thread>

namespace urxe::bench {
namespace {

constexpr std::uint32_t idle_depth = 16;

void* map_memory(std::size_t size) {
    void* memory = ::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(memory != MAP_FAILED, "mmap");
    return memory;
}

// Both processes make a QP for writes, and many that stay idle.
Endpoint join(int socket, std::size_t idle_qps) {
    const Device device;
    ibv_cq* cq = device.create_cq();
    for (std::size_t count = 0; count < idle_qps; ++count) {
        ibv_qp* qp = device.create_qp(cq, idle_depth);
        connect(qp, trade(socket, qp->qp_num));
    }
    return Endpoint(device, cq).connected_over(socket);
}

Endpoint connect_to_new_peer(std::size_t idle_qps) {
    const int socket = start_partner([&](int own) {
        pin(0);
        join(own, idle_qps);
        ::pause();
    });
    pin(1);
    return join(socket, idle_qps);
}

// In percent of a processor, after some traffic.
double idle_cpu(double seconds) {
    bandwidth(connect_to_new_peer(0), 0.01);
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(Seconds(seconds));
    return static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC / seconds * 100;
}

double resident_kib() {
    return read_figure("/proc/self/smaps_rollup", "Rss:");
}

// In KiB.
double memory_per_qp(std::size_t qps) {
    const Device device;
    ibv_cq* cq = device.create_cq();
    const double before = resident_kib();
    for (std::size_t count = 0; count < qps; ++count) {
        ibv_qp* qp = device.create_qp(cq, idle_depth);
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
    if (is_command(arguments, "stream", 2)) {
        return bandwidth(connect_to_new_peer(std::stoul(arguments[1])), std::stod(arguments[2]));
    }
    if (is_command(arguments, "idle", 1)) {
        return idle_cpu(std::stod(arguments[1]));
    }
    if (is_command(arguments, "qp-memory", 1)) {
        return memory_per_qp(std::stoul(arguments[1]));
    }
    if (is_command(arguments, "register", 1)) {
        return registration_time(std::stoul(arguments[1]));
    }
    if (is_command(arguments, "touched", 1)) {
        return pages_touched_by_registration(std::stoul(arguments[1]));
    }
    if (is_command(arguments, "open", 0)) {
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
