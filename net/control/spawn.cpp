#include "net/control/spawn.h"

#include "net/os/children.h"
#include "net/os/fd.h"
#include "net/os/signals.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sched.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <vector>

// glibc's other name for clone, which the sanitizers do not take for a fork.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" int __clone(int (*function)(void*), void* stack, int flags, void* argument, ...);

namespace urxe::broker {
namespace {

// The file that holds this code: a library, or else the program.
std::string own_file() {
    Dl_info info{};
    void* extra = nullptr;
    dladdr1(reinterpret_cast<void*>(&own_file), &info, &extra, RTLD_DL_LINKMAP);
    const auto* map = static_cast<const link_map*>(extra);
    const char* name = map != nullptr && *map->l_name != '\0' ? map->l_name : "/proc/self/exe";
    std::array<char, PATH_MAX> path{};
    return realpath(name, path.data()) != nullptr ? path.data() : name;
}

// No LD_PRELOAD above all: the broker must see the real /sys. The empty secret keeps the shim from
// adding it.
std::vector<std::string> broker_environment(const std::string& instance) {
    std::vector<std::string> variables = {"URXE_INSTANCE=" + instance, "URXE_SECRET="};
    for (const char* name : {"XDG_RUNTIME_DIR", "LD_LIBRARY_PATH"}) {
        if (const char* value = std::getenv(name)) {
            variables.push_back(fmt::format("{}={}", name, value));
        }
    }
    return variables;
}

struct Launch {
    const Address* address;
    const char* program;
    char* const* arguments;
    char* const* environment;
};

// Runs in a child that may share the program's memory, and returns an errno. Only here
// is the listening socket open, so no fork by another thread can capture it. The system calls are
// raw, because what wraps them would take this child's descriptors for the program's.
[[gnu::no_sanitize_address, gnu::no_sanitize_thread]] int bind_and_launch(void* argument) {
    const auto* launch = static_cast<const Launch*>(argument);
    syscall(SYS_close, inherited_listener);
    const long listener = syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET, 0);
    if (listener < 0 ||
        syscall(SYS_bind, listener, launch->address->data(), launch->address->size()) != 0 ||
        syscall(SYS_listen, listener, SOMAXCONN) != 0 ||
        (listener != inherited_listener &&
         syscall(SYS_dup3, listener, inherited_listener, 0) < 0)) {
        return errno;
    }
    syscall(SYS_setsid);
    pid_t broker = 0;
    return posix_spawn(&broker, launch->program, nullptr, nullptr, launch->arguments,
                       launch->environment);
}

// Returns an errno. A child without an exit signal is seen only by a wait that asks for such.
int launch_as_orphan(Launch& launch) {
    constexpr std::size_t stack_size = std::size_t{128} * 1024;
    std::vector<std::max_align_t> stack(stack_size / sizeof(std::max_align_t));
    const pid_t child = __clone(bind_and_launch, &stack.back(), CLONE_VM | CLONE_VFORK, &launch);
    if (child < 0) {
        return errno;
    }
    int status = 0;
    waitpid(child, &status, __WALL);
    return WEXITSTATUS(status);
}

[[noreturn]] void launch_and_stay(Launch& launch, int report) {
    constexpr int first_spare = inherited_listener + 1;
    report = static_cast<int>(syscall(SYS_fcntl, report, F_DUPFD_CLOEXEC, first_spare));
    std::signal(SIGCHLD, SIG_DFL);
    const int error = bind_and_launch(&launch);
    syscall(SYS_close, inherited_listener);
    syscall(SYS_write, report, &error, sizeof error);
    if (syscall(SYS_close_range, 0, ~0U, 0) != 0) {  // before Linux 5.9
        for (long fd = sysconf(_SC_OPEN_MAX); fd-- > 0;) {
            syscall(SYS_close, fd);
        }
    }
    syscall(SYS_chdir, "/");
    prctl(PR_SET_NAME, "urxe-parent");
    while (syscall(SYS_wait4, -1, nullptr, 0, nullptr) > 0) {
    }
    syscall(SYS_exit_group, 0);
    __builtin_unreachable();
}

// An orphan would come back to this process, whose `wait` would then never end. So the broker gets
// a parent that stays for as long as it does.
int launch_with_parent(Launch& launch) {
    static std::atomic<pid_t> last_parent;
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) {
        return errno;
    }
    const Fd reading(ends[0]);
    Fd writing(ends[1]);
    const pid_t parent = fork_unseen();
    if (parent == 0) {
        launch_and_stay(launch, writing.get());
    }
    int error = parent < 0 ? errno : ECHILD;
    writing.reset();
    if (parent > 0 && read(reading.get(), &error, sizeof error) > 0) {
        if (const pid_t ended = error != 0 ? parent : last_parent.exchange(parent); ended != 0) {
            waitpid(ended, nullptr, static_cast<int>(__WCLONE) | (error != 0 ? 0 : WNOHANG));
        }
    }
    return error;
}

int run_unseen(Launch& launch) {
    const SignalsBlocked blocked;
    return adopts_orphans() ? launch_with_parent(launch) : launch_as_orphan(launch);
}

}  // namespace

// Looks in the nearest prefix. Libraries lie up to three folders below it, as in
// lib/x86_64-linux-gnu/urxe.
Result<std::string> find_program() {
    constexpr int max_depth = 3;
    const std::string file = own_file();
    std::string prefix = file.substr(0, file.rfind('/'));
    for (int depth = 0; depth < max_depth && !prefix.empty(); ++depth) {
        prefix = prefix.substr(0, prefix.rfind('/'));
        if (std::string program = prefix + "/lib/urxe/urxe-broker";
            access(program.c_str(), X_OK) == 0) {
            return program;
        }
    }
    return fail(
        ENOENT,
        "cannot start the broker: no lib/urxe/urxe-broker that this user can run is near {}", file);
}

Status spawn_broker(const Address& address, const std::string& instance) {
    Result<std::string> program = find_program();
    URXE_TRY(program);
    const std::array<char*, 2> arguments = {program->data(), nullptr};
    std::vector<std::string> variables = broker_environment(instance);
    std::vector<char*> environment(variables.size() + 1);
    for (std::size_t i = 0; i < variables.size(); ++i) {
        environment[i] = variables[i].data();
    }

    Launch launch{&address, program->c_str(), arguments.data(), environment.data()};
    if (const int error = run_unseen(launch); error != 0) {
        errno = error;
        return fail_errno("cannot start the broker " + *program);
    }
    return {};
}

}  // namespace urxe::broker
