#include "tests/tools/broker/fixture.h"

#include "net/os/files.h"
#include "tests/parse_gid.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

namespace urxe::broker::test {
namespace {

constexpr int patience_ms = 30'000;

bool becomes_readable(int descriptor) {
    pollfd entry{descriptor, POLLIN, 0};
    return poll(&entry, 1, patience_ms) == 1;
}

Fd current_namespace() {
    return Fd(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC));
}

}  // namespace

bool eventually(const std::function<bool()>& condition) {
    constexpr int pause_ms = 10;
    for (int waited = 0; waited < patience_ms; waited += pause_ms) {
        if (condition()) {
            return true;
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(pause_ms));
    }
    return false;
}

Event wait_for_event(Session& session) {
    for (;;) {
        if (std::optional<Event> event = session.next_event()) {
            return std::move(*event);
        }
        REQUIRE(becomes_readable(session.event_descriptor()));
    }
}

Gid gid(const std::string& text) {
    return parse_gid(text);
}

Limits limits(std::string_view text) {
    return Limits::parse(text).value();
}

Burst datagram(Qpn destination, Bytes payload) {
    return {{.service = Service::ud, .destination = destination, .qkey = 7, .source = Qpn(9)},
            Payload(payload)};
}

Fixture::Fixture() : folder("/tmp/urxe-test-XXXXXX") {
    REQUIRE(mkdtemp(folder.data()) != nullptr);
    options.instance = folder.substr(folder.rfind('/') + 1);
    runtime_folder = folder + "/run";
    must(make_directories(runtime_folder, 0711));
    setenv("XDG_RUNTIME_DIR", runtime_folder.c_str(), 1);
    setenv("XDG_STATE_HOME", (folder + "/state").c_str(), 1);
}

Fixture::~Fixture() {
    // A lingering device would write its files again.
    if (!options.instance.empty()) {
        static_cast<void>(Control::connect(options.instance).and_then(&Control::remove_device));
    }
    remove_tree(folder);
}

bool Fixture::broker_runs() const {
    return Control::connect(options.instance).has_value();
}

KeyReport Fixture::usage(const std::string& group, std::string_view key) const {
    return must(control().groups(group)).at(0).keys.at(find_limit_key(key).value());
}

std::string Fixture::port_file(const std::string& name) const {
    const std::string text =
        read_file(report().info.sysfs_root + "/infiniband/urxe0/ports/1/" + name).value_or("");
    return text.substr(0, text.find('\n'));
}

Child::Child(const std::function<int()>& body) : pid_(fork()) {
    if (pid_ == 0) {
        try {
            _exit(body());
        } catch (...) {
            _exit(EXIT_FAILURE);
        }
    }
    REQUIRE(pid_ > 0);
}

Child& Child::operator=(Child&& other) noexcept {
    std::swap(pid_, other.pid_);
    return *this;
}

int Child::wait() {
    int status = 0;
    waitpid(std::exchange(pid_, 0), &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

void Child::kill() {
    if (pid_ > 0) {
        ::kill(pid_, SIGKILL);
        wait();
    }
}

Pipe::Pipe() {
    std::array<int, 2> ends{};
    REQUIRE(pipe(ends.data()) == 0);
    read_ = Fd(ends[0]);
    write_ = Fd(ends[1]);
}

void Pipe::put(std::uint32_t number) const {
    if (write(write_.get(), &number, sizeof number) != sizeof number) {
        throw std::runtime_error("cannot write to a pipe");
    }
}

std::uint32_t Pipe::take() const {
    std::uint32_t number = 0;
    if (!becomes_readable(read_.get()) || read(read_.get(), &number, sizeof number) <= 0) {
        throw std::runtime_error("nothing came through a pipe");
    }
    return number;
}

Namespace::Namespace() : before_(current_namespace()) {
    if (unshare(CLONE_NEWNET) == 0) {
        own_ = current_namespace();
    } else {
        WARN("skipped: making a network namespace needs root");
    }
}

Namespace::~Namespace() {
    setns(before_.get(), CLONE_NEWNET);
}

void Namespace::enter() const {
    REQUIRE(setns(own_.get(), CLONE_NEWNET) == 0);
}

std::string Namespace::path() const {
    return fmt::format("/proc/{}/fd/{}", getpid(), own_.get());
}

void Namespace::ip(const std::string& arguments) const {
    enter();
    INFO("ip " << arguments);
    REQUIRE(std::system(("ip " + arguments).c_str()) == 0);
}

}  // namespace urxe::broker::test
