#include "net/control/user_paths.h"
#include "net/os/files.h"
#include "tests/tools/broker/fixture.h"
#include "tools/broker/saved_limits.h"

#include <csignal>
#include <random>

namespace urxe::broker::test {
namespace {

constexpr Cost one_qp{Kind::qp};

// Creates, destroys and forks until it is killed. A child adopts the account, and soon dies.
[[noreturn]] void storm(const DeviceOptions& options, unsigned seed, const Pipe& progress) {
    std::mt19937 random(seed);
    auto session = Session::open(options).value();
    auto [account, token] = session->open_account(seed % 2 == 0 ? "/job/a" : "/job/b").value();
    std::vector<Charge> held;
    const auto steps_before_death = random() % 300;
    for (unsigned step = 0;; ++step) {
        if (step == steps_before_death) {
            progress.put();
        }
        const auto dice = random() % 100;
        if (dice == 0 && step < steps_before_death && fork() == 0) {
            session->abandon();
            held.clear();
            const auto own = Session::open(options).value();
            const auto adopted = own->adopt_account(token).value();
            static_cast<void>(adopted->charge(one_qp));
            raise(SIGKILL);
        } else if (dice < 45 && !held.empty()) {
            held.pop_back();
        } else if (auto charge = Charge::take(
                       *account, {kinds[random() % kinds.size()].kind, 1, random() % 4096})) {
            held.push_back(std::move(*charge));
        }
    }
}

TEST_CASE_METHOD(Fixture, "Without a limit, charging needs no broker") {
    const auto session = open();
    must(control().set_limits("/job", limits("qp=max")));
    const auto account = must(session->open_account("/job")).account;
    const pid_t broker = report().broker_pid;

    kill(broker, SIGSTOP);
    const Status charged = account->charge({Kind::mr, 1, 4096});
    kill(broker, SIGCONT);
    CHECK(charged);
    CHECK(usage("/job", "mr_mem").current == 4096);
}

TEST_CASE_METHOD(Fixture, "A later limit binds an open account, until its group is removed") {
    const auto session = open();
    const auto account = must(session->open_account("job/step")).account;
    must(account->charge(one_qp));

    must(control().set_limits("/job", limits("qp=2")));
    must(control().set_limits("/job", limits("cq=1")));
    must(account->charge(one_qp));
    const Error refusal = error_of(account->charge(one_qp));
    CHECK(refusal.code == EAGAIN);
    CHECK_THAT(refusal.reason, Contains("/job") && Contains("qp=2"));

    must(control().remove_group("/job"));
    CHECK(account->charge(one_qp));
    CHECK(error_of(control().remove_group("/job")).code == ENOENT);
}

TEST_CASE_METHOD(Fixture, "Eight processes that race for 1,000 objects get exactly 1,000") {
    const auto keeper = open();
    must(control().set_limits("/job", limits("hca_object=1000")));
    const Pipe start;
    const Pipe counts;
    std::vector<Child> racers;
    racers.reserve(8);
    for (int i = 0; i < 8; ++i) {
        racers.emplace_back([&] {
            const auto session = Session::open(options).value();
            const auto account = session->open_account("/job").value().account;
            start.take();
            std::uint32_t count = 0;
            while (account->charge(one_qp)) {
                ++count;
            }
            counts.put(count);
            return pause();
        });
    }
    std::ranges::for_each(racers, [&](const Child&) { start.put(); });
    std::uint32_t total = 0;
    std::ranges::for_each(racers, [&](const Child&) { total += counts.take(); });
    CHECK(total == 1000);
    CHECK(usage("/job", "hca_object").refused == 8);

    racers.clear();
    CHECK(eventually([&] { return usage("/job", "hca_object").current == 0; }));
}

TEST_CASE_METHOD(Fixture, "A storm of creates, destroys, forks and kills ends at zero") {
    const auto keeper = open();
    must(control().set_limits("/job/a", limits("qp=3 mr_mem=64K")));
    for (unsigned round = 0; round < 10; ++round) {
        const Pipe progress;
        std::vector<Child> processes;
        processes.reserve(4);
        for (unsigned i = 0; i < 4; ++i) {
            processes.emplace_back([&]() -> int { storm(options, (round * 4) + i, progress); });
        }
        must(control().set_limits("/job/b", limits(round % 2 == 0 ? "cq=2" : "cq=max")));
        std::ranges::for_each(processes, [&](const Child&) { progress.take(); });
    }
    CHECK(eventually([&] {
        const GroupReport root = must(control().groups("/")).at(0);
        return std::ranges::all_of(root.keys, [](KeyReport key) { return key.current == 0; });
    }));
    CHECK(usage("/job/a", "qp").peak <= 3);
    CHECK(usage("/job/a", "mr_mem").refused > 0);
}

TEST_CASE_METHOD(Fixture, "A child charges its parent's account, and cannot uncharge the parent") {
    const auto session = open();
    must(control().set_limits("/job", limits("qp=2")));
    const auto opened = must(session->open_account("/job"));
    must(opened.account->charge(one_qp));
    Child child([&] {
        session->abandon();
        opened.account->uncharge(one_qp);
        const auto own = Session::open(options).value();
        const auto adopted = own->adopt_account(opened.token).value();
        return adopted->charge(one_qp) && !adopted->charge(one_qp) ? 0 : 1;
    });
    CHECK(child.wait() == 0);
    CHECK(eventually([&] { return usage("/job", "qp").current == 1; }));
    CHECK(opened.account->charge(one_qp));
    CHECK(error_of(session->adopt_account(Fd())).code == EBADF);
}

TEST_CASE_METHOD(Fixture, "A throw-away group goes with its lease, and binds on any later device") {
    std::optional<Lease> lease = must(Lease::take(options));
    const std::string group = must(lease->make_throwaway_group("/ci", limits("qp=0")));
    CHECK(usage(group, "qp").max == 0);
    lease.reset();
    CHECK(eventually([&] { return must(control().groups()).empty(); }));

    const auto session = open();
    CHECK(error_of(must(session->open_account(group)).account->charge(one_qp)).code == EAGAIN);
}

TEST_CASE_METHOD(Fixture, "Saved limits come back as they were") {
    const std::string file = saved_limits_file();
    const LimitsByPath groups = {{"/", {}}, {"/a b", limits("qp=max mr_mem=3K")}};
    must(change_saved_limits(file, [&](LimitsByPath& saved) { saved = groups; }));
    CHECK(must(load_limits(file)) == groups);

    must(change_saved_limits(file, [](LimitsByPath& saved) { saved.clear(); }));
    CHECK(error_of(read_file(file)).code == ENOENT);
}

TEST_CASE_METHOD(Fixture, "Saved limits may have the blanks and capitals of a repair by hand") {
    const std::string file = saved_limits_file();
    must(change_saved_limits(file, [](LimitsByPath& saved) { saved["/old"] = {}; }));
    must(replace_file(file, folder + "/next", "urxe limits 1 \r\n \t\n/A\tQP=1 cq=Max  \n/b\t\n",
                      Durability::memory));
    CHECK(must(load_limits(file)) == LimitsByPath{{"/A", limits("qp=1 cq=max")}, {"/b", {}}});
}

TEST_CASE_METHOD(Fixture, "A damaged file of limits is named with its line, and left as it is") {
    const auto [text, place] = GENERATE(table<std::string, std::string>({
        {"", "limits:1:"},
        {"urxe limits 2\n", "limits:1:"},
        {"urxe limits 1\n/a\tqp=1\n/b\tqp=x\n", "limits:3:"},
        {"urxe limits 1\n/a qp=1\n", "limits:2:"},
    }));
    const std::string file = saved_limits_file();
    const auto add_group = [](LimitsByPath& saved) { saved["/new"] = {}; };
    must(change_saved_limits(file, add_group));
    must(replace_file(file, folder + "/next", text, Durability::memory));
    CHECK_THAT(error_of(change_saved_limits(file, add_group)).reason, Contains(place));
    CHECK(must(read_file(file)) == text);
}

TEST_CASE_METHOD(Fixture, "A private device saves no limits") {
    const auto session = open();
    must(control().set_limits("/job", limits("qp=1")));
    CHECK(must(load_limits(saved_limits_file())).empty());
}

TEST_CASE("A process's cgroup is that of the rdma controller, or else of version 2") {
    CHECK(parse_cgroup_file("0::/user.slice/a:b.scope\n") == "/user.slice/a:b.scope");
    CHECK(parse_cgroup_file("5:cpu:/x\n4:pids,rdma:/job\n0::/other\n") == "/job");
    CHECK(parse_cgroup_file("5:cpu:/x\n") == "/");
    CHECK(parse_cgroup_file("0::/../outside\n") == "/");
    CHECK(parse_cgroup_file("junk") == "/");
}

}  // namespace
}  // namespace urxe::broker::test
