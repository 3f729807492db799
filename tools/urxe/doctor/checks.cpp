#include "tools/urxe/doctor/checks.h"

#include "net/control/lease.h"
#include "net/os/fd.h"
#include "rxe/port.h"
#include "rxe/wire/route.h"
#include "tools/urxe/launch/environment.h"
#include "tools/urxe/launch/process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace urxe::cli {
namespace {

using enum Outcome::Grade;

constexpr long ample_socket_buffer = 4 << 20;
constexpr std::uint32_t smallest_roce_mtu = 256;
constexpr std::uint32_t largest_roce_mtu = 4096;

bool is_port_free() {
    const Fd probe(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    const sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(roce_udp_port)};
    return ::bind(probe.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any) == 0;
}

// The user's options are not for the trial: it would fail under a limit, and overwrite a trace.
void unset_options() {
    for (const Setting& setting : all_settings()) {
        if (setting.name != "log") {
            ::unsetenv(setting.variable().c_str());
        }
    }
}

// If the command fails, the error has what it printed, on one line.
Status run_trial(const std::vector<std::string>& words) {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
        return fail_errno("cannot make a pipe");
    }
    const Fd reader(ends[0]);
    Fd writer(ends[1]);
    const pid_t child = ::fork();
    if (child < 0) {
        return fail_errno("cannot start a process");
    }
    if (child == 0) {
        ::dup2(writer.get(), STDOUT_FILENO);
        ::dup2(writer.get(), STDERR_FILENO);
        unset_options();
        ::_exit(exec_program(words));
    }
    writer.reset();

    std::string output;
    for (char character = 0; ::read(reader.get(), &character, 1) == 1;) {
        output += character == '\n' ? ' ' : character;
    }
    int status = 0;
    ::waitpid(child, &status, 0);
    if (WIFSIGNALED(status)) {
        output += ::strsignal(WTERMSIG(status));
    }
    return status == 0 ? Status() : fail(EIO, "{}", output);
}

}  // namespace

Outcome check_rdma_core() {
    void* library = ::dlopen("libibverbs.so.1", RTLD_LAZY);
    const link_map* loaded = nullptr;
    if (library == nullptr || ::dlinfo(library, RTLD_DI_LINKMAP, &loaded) != 0) {
        return {failed, ::dlerror(), "install libibverbs (Debian: libibverbs1)"};
    }
    // The file is libibverbs.so.1.<minor>.<release>.<patch>.
    const std::filesystem::path file = std::filesystem::weakly_canonical(loaded->l_name);
    const std::string release_text = file.stem().extension().string();
    const int release = release_text.empty() ? 0 : std::atoi(release_text.c_str() + 1);
    if (file.filename() == "libibverbs.so.1") {
        return {note, fmt::format("{} does not tell its release", file.string())};
    }
    const std::string text = fmt::format("release {} ({})", release, file.string());
    const std::string fix =
        fmt::format("use a release from {} to {}", oldest_rdma_core, newest_rdma_core);
    if (release < oldest_rdma_core) {
        return {failed, text + " is too old", fix};
    }
    return release > newest_rdma_core ? Outcome{note, text + " is newer than any tested", fix}
                                      : Outcome{ok, text};
}

Outcome check_port(const DeviceOptions& options) {
    if (options.reaches_network()) {
        // Only the device can tell: the port's holder may be this very device, already running.
        const auto lease = broker::Lease::take(options);
        return lease ? Outcome{ok, fmt::format("{} is urxe's on {}", roce_udp_port,
                                               options.netdev + options.address)}
                     : Outcome{failed, lease.error().reason};
    }
    if (is_port_free()) {
        return {ok, fmt::format("{} is free", roce_udp_port)};
    }
    return {note, fmt::format("{} is taken, which matters only with --netdev", roce_udp_port),
            fmt::format("see who has it with `ss -ulpn sport = {}`; if nobody is named, it is the "
                        "kernel's Soft-RoCE: `modprobe -r rdma_rxe`",
                        roce_udp_port)};
}

Outcome check_socket_buffers() {
    long bytes = 0;
    if (!(std::ifstream("/proc/sys/net/core/rmem_max") >> bytes)) {
        return {note, "this network namespace does not show net.core.rmem_max"};
    }
    const std::string text = fmt::format("net.core.rmem_max is {} bytes", bytes);
    if (bytes >= ample_socket_buffer) {
        return {ok, text};
    }
    return {note, text + ", which can limit bandwidth over UDP",
            fmt::format("sudo sysctl -w net.core.rmem_max={0} net.core.wmem_max={0}",
                        ample_socket_buffer)};
}

Outcome check_mtu(const DeviceOptions& options) {
    const std::string name = options.netdev.empty() ? "lo" : options.netdev;
    const Fd probe(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    ifreq request{};
    name.copy(request.ifr_name, sizeof request.ifr_name - 1);
    if (::ioctl(probe.get(), SIOCGIFFLAGS, &request) != 0) {
        return {failed, fmt::format("there is no interface {}", name), "pick one from `ip link`"};
    }
    if ((request.ifr_flags & IFF_UP) == 0) {
        return {failed, fmt::format("{} is down", name),
                fmt::format("sudo ip link set {} up", name)};
    }
    ::ioctl(probe.get(), SIOCGIFMTU, &request);
    const std::uint32_t roce_mtu = roce_mtu_for(request.ifr_mtu);
    const std::string text = fmt::format("{} has MTU {}", name, request.ifr_mtu);
    const std::string fix =
        fmt::format("if the whole network takes jumbo frames: sudo ip link set {} mtu 9000", name);
    // roce_mtu_for never answers less than 256. That size fits only if an interface with 256 bytes
    // more would take the next one.
    if (roce_mtu_for(request.ifr_mtu + smallest_roce_mtu) == smallest_roce_mtu) {
        return {failed, text + ", too small for any RoCE packet", fix};
    }
    const std::string usable = fmt::format("{}, so the RoCE MTU is {}", text, roce_mtu);
    return roce_mtu == largest_roce_mtu ? Outcome{ok, usable} : Outcome{note, usable, fix};
}

Outcome check_transfer(const std::string& link) {
    const Status status = installation_prefix().and_then([&](const std::string& prefix) {
        return run_trial({prefix + "/bin/urxe", "run", "--config", "/dev/null", "--private",
                          "--link", link, "--", prefix + "/lib/urxe/loopback"});
    });
    if (!status) {
        return {failed, status.error().reason,
                "mend what is marked above; URXE_LOG=debug urxe run --private -- ibv_devinfo "
                "tells more"};
    }
    return {ok, "1 MiB written between two QPs, and compared"};
}

}  // namespace urxe::cli
