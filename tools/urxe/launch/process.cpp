#include "tools/urxe/launch/process.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>

namespace urxe::cli {
namespace {

constexpr int cannot_execute_status = 126;
constexpr int not_found_status = 127;
constexpr int signal_status_base = 128;

// Takes the signal's default action now, although it is blocked.
void take_default_action(int signal) {
    sigset_t only;
    ::sigemptyset(&only);
    ::sigaddset(&only, signal);
    std::signal(signal, SIG_DFL);
    ::raise(signal);
    ::sigprocmask(SIG_UNBLOCK, &only, nullptr);
    ::sigprocmask(SIG_BLOCK, &only, nullptr);
}

// Whether to pass the signal on. The child gets a terminal's signals itself, except a hang-up,
// which goes only to the session's leader. An alarm that was set before `exec` is the child's too.
bool child_needs(const siginfo_t& signal, pid_t child) {
    if (signal.si_code == SI_KERNEL) {
        return signal.si_signo == SIGALRM ||
               (signal.si_signo == SIGHUP && ::getsid(0) == ::getpid());
    }
    return signal.si_pid != child;
}

// The child's wait status if it has ended. If job control has stopped it, this process stops too,
// since the shell waits for that.
std::optional<int> follow(pid_t child) {
    int status = 0;
    while (::waitpid(child, &status, WNOHANG | WUNTRACED) == child) {
        if (!WIFSTOPPED(status)) {
            return status;
        }
        if (WSTOPSIG(status) != SIGSTOP) {
            take_default_action(WSTOPSIG(status));
        }
    }
    return std::nullopt;
}

}  // namespace

int exec_program(const std::vector<std::string>& words) {
    std::vector<char*> arguments;
    arguments.reserve(words.size() + 1);
    for (const std::string& word : words) {
        arguments.push_back(const_cast<char*>(word.c_str()));
    }
    arguments.push_back(nullptr);
    ::execvp(arguments.front(), arguments.data());

    const int error = errno;
    const bool searched = error == ENOENT && words.front().find('/') == std::string::npos;
    fmt::print(stderr, "urxe: {}: {}\n", words.front(),
               searched ? "command not found" : std::strerror(error));
    return error == ENOENT ? not_found_status : cannot_execute_status;
}

Result<int> supervise(const std::vector<std::string>& words) {
    sigset_t all;
    sigset_t inherited_mask;
    ::sigfillset(&all);
    ::sigprocmask(SIG_BLOCK, &all, &inherited_mask);
    const auto inherited_action = std::signal(SIGCHLD, SIG_DFL);  // if ignored, no status is kept

    const pid_t child = ::fork();
    if (child < 0) {
        return fail_errno(fmt::format("cannot start {}", words.front()));
    }
    if (child == 0) {
        ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // the one signal that cannot be passed on
        std::signal(SIGCHLD, inherited_action);
        ::sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
        ::_exit(exec_program(words));
    }
    for (;;) {
        siginfo_t signal{};
        if (::sigwaitinfo(&all, &signal) == SIGCHLD) {
            if (const auto status = follow(child)) {
                return *status;
            }
        } else if (signal.si_signo != 0 && child_needs(signal, child)) {
            ::kill(child, signal.si_signo);
        }
    }
}

int exit_like(int wait_status) {
    if (!WIFSIGNALED(wait_status)) {
        return WEXITSTATUS(wait_status);
    }
    const rlimit no_core{};  // it would overwrite the program's
    ::setrlimit(RLIMIT_CORE, &no_core);
    take_default_action(WTERMSIG(wait_status));
    return signal_status_base + WTERMSIG(wait_status);  // the signal cannot kill a PID 1
}

}  // namespace urxe::cli
