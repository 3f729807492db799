#include "net/os/files.h"
#include "tests/tools/broker/fixture.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <set>

namespace urxe::broker::test {
namespace {

namespace fs = std::filesystem;

std::string of_process(pid_t pid, const std::string& name) {
    return fmt::format("/proc/{}/{}", pid, name);
}

bool has_ended(pid_t pid) {
    return read_file(of_process(pid, "cmdline")).value_or("").empty();
}

TEST_CASE_METHOD(Fixture, "The broker leaves soon after its last user, and leaves nothing") {
    auto session = open();
    std::optional<Lease> lease = must(Lease::take(options));
    const pid_t broker = report().broker_pid;
    session.reset();
    CHECK(lease->is_current());
    CHECK(fs::exists(lease->device().sysfs_root + "/infiniband/urxe0"));

    lease.reset();
    CHECK(eventually([&] { return !broker_runs(); }));  // so looking does not keep it
    CHECK(eventually([&] { return has_ended(broker); }));
    CHECK(fs::is_empty(runtime_folder));
}

TEST_CASE_METHOD(Fixture, "A broker that is killed leaves no files") {
    const auto session = open();
    kill(report().broker_pid, GENERATE(SIGKILL, SIGTERM));
    CHECK(eventually([&] { return fs::is_empty(runtime_folder); }));
}

TEST_CASE_METHOD(Fixture, "Removing the device ends its sessions, and the next one is fresh") {
    const auto session = open();
    const Lease lease = must(Lease::take(options));
    const auto account = must(session->open_account("/job")).account;
    must(account->charge({Kind::qp}));
    session->counters().add(Counter::sent_pkts);

    must(control().remove_device());
    CHECK_THAT(expect_event<event::Removed>(*session).reason, Contains("urxe down"));
    CHECK_FALSE(lease.is_current());
    CHECK(error_of(control().device()).code == ESRCH);
    account->uncharge({Kind::qp});
    CHECK(usage("/", "qp").current == 0);

    const auto next = open();
    CHECK(next->device().guid == session->device().guid);
    CHECK(report().counters == CounterTotals{});
}

TEST_CASE_METHOD(Fixture, "64 processes that open at once get one device") {
    const Pipe start;
    const Pipe blocks;
    std::vector<Child> children;
    children.reserve(64);
    for (int i = 0; i < 64; ++i) {
        children.emplace_back([&] {
            start.take();
            const auto session = Session::open(options).value();
            blocks.put(static_cast<std::uint32_t>(session->acquire_block().value().block));
            return pause();
        });
    }
    std::ranges::for_each(children, [&](const Child&) { start.put(); });
    std::set<std::uint32_t> different;
    std::ranges::for_each(children, [&](const Child&) { different.insert(blocks.take()); });
    CHECK(different.size() == children.size());
    CHECK(list_directory(runtime_folder).size() == 1);
}

TEST_CASE_METHOD(Fixture, "A client that meets a leaving broker starts the next") {
    for (int round = 0; round < 10; ++round) {
        const auto session = open();
        const pid_t broker = report().broker_pid;
        kill(broker, round % 2 == 0 ? SIGTERM : SIGKILL);
        REQUIRE(Session::open(options));
        REQUIRE(eventually([&] { return has_ended(broker); }));
    }
}

TEST_CASE_METHOD(Fixture, "Other options are refused while the device is in use, and not after") {
    auto session = open();
    DeviceOptions udp = options;
    udp.link = LinkChoice::udp;
    const Error refusal = error_of(Session::open(udp));
    CHECK(refusal.code == EBUSY);
    CHECK_THAT(refusal.reason, Contains("--link auto") && Contains("--link udp"));

    session.reset();
    CHECK(must(Session::open(udp))->device().udp_port != 0);
}

TEST_CASE_METHOD(Fixture, "Starting the broker gives the program no child and no signal") {
    Child program([&] {
        sigset_t signals;
        sigemptyset(&signals);
        sigaddset(&signals, SIGCHLD);
        sigprocmask(SIG_BLOCK, &signals, nullptr);
        const auto session = Session::open(options).value();
        sigpending(&signals);
        return sigismember(&signals, SIGCHLD) + (waitpid(-1, nullptr, WNOHANG | __WALL) != -1);
    });
    CHECK(program.wait() == 0);
}

TEST_CASE_METHOD(Fixture, "The broker keeps nothing of the program that started it") {
    const Pipe ready;
    const Child program([&] {
        setenv("LD_PRELOAD", "libm.so.6", 1);
        std::signal(SIGTERM, SIG_IGN);
        dup2(ready.write_end(), STDOUT_FILENO);
        const auto session = Session::open(options).value();
        ready.put();
        return pause();
    });
    ready.take();
    const pid_t broker = report().broker_pid;
    CHECK_THAT(must(read_file(of_process(broker, "environ"))), !Contains("LD_PRELOAD"));
    CHECK(fs::read_symlink(of_process(broker, "cwd")) == "/");
    CHECK(getsid(broker) != getsid(program.pid()));
    const fs::path pipe = fs::read_symlink(fmt::format("/proc/self/fd/{}", ready.write_end()));
    for (const auto& descriptor : fs::directory_iterator(of_process(broker, "fd"))) {
        std::error_code closed_meanwhile;
        CHECK(fs::read_symlink(descriptor, closed_meanwhile) != pipe);
    }
    kill(broker, SIGTERM);
    CHECK(eventually([&] { return has_ended(broker); }));
}

TEST_CASE_METHOD(Fixture, "A program without standard streams can open the device") {
    Child program([&] {
        close_range(0, ~0U, 0);
        return error_of(Session::open(options).value()->acquire_block()).code;
    });
    CHECK(program.wait() == 0);
}

TEST_CASE_METHOD(Fixture, "Descriptors that the program closed and reused are left alone") {
    Child program([&] {
        auto session = Session::open(options).value();
        close_range(3, ~0U, 0);
        std::array<int, 20> ends{};
        for (std::size_t i = 0; i < ends.size(); i += 2) {
            socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, &ends.at(i));
        }
        const bool told = error_of(session->acquire_block()).code == ENODEV &&
                          std::holds_alternative<event::Removed>(session->next_event().value());
        session.reset();
        const auto untouched = [](int end) {
            return recv(end, nullptr, 0, 0) < 0 && errno == EAGAIN;
        };
        return told && std::ranges::all_of(ends, untouched) ? 0 : 1;
    });
    CHECK(program.wait() == 0);
}

TEST_CASE_METHOD(Fixture, "A program that runs out of descriptors is told so") {
    const auto keeper = open();
    for (rlim_t spare = 0; spare < 4; ++spare) {
        Child program([&] {
            close_range(3, ~0U, 0);
            const rlimit limit{3 + spare, 3 + spare};
            setrlimit(RLIMIT_NOFILE, &limit);
            return error_of(Session::open(options)).code;
        });
        CHECK(program.wait() == EMFILE);
    }
}

TEST_CASE_METHOD(Fixture, "A stale directory is swept, and one in use is not") {
    const auto neighbour = must(Lease::take({.instance = options.instance + "-2"}));
    const std::string stale = runtime_folder + "/urxe-device-stale";
    must(make_private_directories(stale + "/infiniband"));
    const auto session = open();
    CHECK_FALSE(fs::exists(stale));
    CHECK(fs::exists(neighbour.device().sysfs_root + "/infiniband"));
    must(must(Control::connect(options.instance + "-2")).remove_device());
}

TEST_CASE_METHOD(Fixture, "The device does without a usable XDG_RUNTIME_DIR") {
    setenv("XDG_RUNTIME_DIR", GENERATE("/nonexistent", "/proc", ""), 1);
    const auto session = open();
    CHECK(port_file("state") == "4: ACTIVE");
}

TEST_CASE_METHOD(Fixture, "Files that were wiped are there again for the next program") {
    const auto first = open();
    fs::remove_all(runtime_folder);
    const auto second = open();
    CHECK(port_file("link_layer") == "Ethernet");
}

TEST_CASE("An instance name that is too long is refused") {
    CHECK(error_of(Lease::take({.instance = std::string(200, 'x')})).code == ENAMETOOLONG);
}

}  // namespace
}  // namespace urxe::broker::test
