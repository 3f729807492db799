// The broker serves the device that URXE_INSTANCE names until it is idle. Clients start it on
// demand. Started by hand, it stays in the foreground and logs to stderr.
#include "net/control/address.h"
#include "net/os/files.h"
#include "net/os/log.h"
#include "net/os/random.h"
#include "tools/broker/runtime_directory.h"
#include "tools/broker/server.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <tuple>

namespace urxe::broker {
namespace {

// The broker outlives the job that happened to start it, so it keeps nothing of that job's: no pipe
// that CI waits on, no directory that could not be unmounted, no pinning to a core that is busy.
void detach_from_job() {
    for (const std::string& name : list_directory("/proc/self/fd")) {
        if (const auto descriptor = static_cast<int>(std::strtol(name.c_str(), nullptr, 10));
            descriptor > inherited_listener) {
            close(descriptor);
        }
    }
    Fd null(open("/dev/null", O_RDWR));
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        dup2(null.get(), stream);
    }
    if (null.get() <= STDERR_FILENO) {
        std::ignore = null.release();
    }
    [[maybe_unused]] const int moved = chdir("/");
    cpu_set_t all_cores;
    std::memset(&all_cores, 0xff, sizeof all_cores);
    sched_setaffinity(0, sizeof all_cores, &all_cores);
    sched_param priority{};
    sched_setscheduler(0, SCHED_OTHER, &priority);
}

// Each process of the device takes a few. Only a privileged user can pass the hard limit.
void raise_descriptor_limit() {
    constexpr rlimit ample{1 << 20, 1 << 20};
    if (rlimit limit{};
        getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
        (limit.rlim_max >= ample.rlim_max || setrlimit(RLIMIT_NOFILE, &ample) != 0)) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

// Returns the signals that ask it to exit. They are blocked, and no others.
sigset_t reset_signals() {
    for (int number = 1; number < NSIG; ++number) {
        std::signal(number, number == SIGPIPE || number == SIGXFSZ ? SIG_IGN : SIG_DFL);
    }
    sigset_t endings;
    sigemptyset(&endings);
    for (const int number : {SIGTERM, SIGINT, SIGHUP}) {
        sigaddset(&endings, number);
    }
    sigprocmask(SIG_SETMASK, &endings, nullptr);
    return endings;
}

Result<Fd> obtain_listener(const Address& address) {
    if (address.is_bound_by(inherited_listener)) {
        detach_from_job();
        return Fd(inherited_listener);
    }
    Fd listener(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
    if (!listener || bind(listener.get(), address.data(), address.size()) != 0 ||
        listen(listener.get(), SOMAXCONN) != 0) {
        return fail_errno("cannot listen at " + address.name());
    }
    return listener;
}

// Forks a process that removes the directory when the broker has ended, also by SIGKILL. It waits
// for the end of the pipe that is returned.
Fd start_janitor(const std::string& directory, Fd& listener) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) {
        return {};
    }
    const Fd reading(ends[0]);
    Fd writing(ends[1]);
    if (fork() == 0) {
        setsid();
        listener.reset();
        writing.reset();
        char byte = 0;
        while (read(reading.get(), &byte, 1) < 0 && errno == EINTR) {
        }
        remove_tree(directory);
        _exit(EXIT_SUCCESS);
    }
    return writing;
}

// A signal ends the broker and not the device, which other jobs may be using. The job that is being
// stopped gets a moment to end first, so that its peers are told and it starts no new broker.
void run(Fd listener, const std::string& instance, Result<std::string> sysfs_root,
         const sigset_t& endings) {
    EventLoop loop;
    Timer end(loop, [] { _exit(EXIT_SUCCESS); });
    const Fd signals(signalfd(-1, &endings, SFD_CLOEXEC));
    Watch signal_watch(loop, signals.get());
    signal_watch.when(Readiness::readable, [&] {
        signal_watch.when(Readiness::readable, {});
        end.set_after(std::chrono::milliseconds(200));
    });
    const Server server(loop, std::move(listener), instance, std::move(sysfs_root));
    loop.run();
}

int serve() {
    const std::string instance = read_variable("URXE_INSTANCE");
    Result<Fd> listener = Address::of(instance).and_then(obtain_listener);
    if (!listener) {
        log::error("{}", listener.error().reason);
        return EXIT_FAILURE;
    }
    const sigset_t endings = reset_signals();
    raise_descriptor_limit();
    umask(S_IWGRP | S_IWOTH);

    const Result<RuntimeDirectory> directory = RuntimeDirectory::create();
    Fd janitor = directory ? start_janitor(directory->path(), *listener) : Fd();
    // Others cannot list the directory, so only clients learn this name.
    const auto sysfs_root = [](const RuntimeDirectory& made) {
        return fmt::format("{}/{}", made.path(), random_hex(16));
    };
    run(std::move(*listener), instance, directory.map(sysfs_root), endings);
    janitor.reset();
    wait(nullptr);
    if (directory) {
        remove_tree(directory->path());  // in case the janitor was killed
    }
    return EXIT_SUCCESS;
}

}  // namespace
}  // namespace urxe::broker

int main() {
    return urxe::broker::serve();
}
