// Connections between processes, and what forks, exits and a removal do to them.
#include "tests/catch.h"
#include "tests/verbs_provider/fixture.h"

#include <pthread.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace urxe::test {
namespace {

// A line to the other process.
class Line {
public:
    explicit Line(int fd) : fd_(fd) {}

    // Returns once the other process has given its own value.
    template <class T = char>
    T exchange(T value = {}) const {
        need(::write(fd_, &value, sizeof value) == sizeof value);
        need(::read(fd_, &value, sizeof value) == sizeof value);
        return value;
    }

    struct Region {
        std::uint64_t address;
        std::uint64_t rkey;
    };
    // Gives the other end's region.
    Region connect(const End& end) const {
        test::connect(end.qp.get(), exchange(end.qp->qp_num));
        return exchange(Region{end.memory.address(), end.mr->rkey});
    }

private:
    int fd_;
};

class Child {
public:
    explicit Child(const std::function<void(const Line&)>& body) {
        need(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets_.data()) == 0);
        std::fflush(nullptr);
        pid_ = ::fork();
        ::close(sockets_[pid_ == 0 ? 0 : 1]);
        if (pid_ == 0) {
            try {
                body(Line(sockets_[1]));
                ::_exit(0);
            } catch (const std::exception& exception) {
                std::fprintf(stderr, "in the child: %s\n", exception.what());
                ::_exit(1);
            }
        }
    }
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;
    ~Child() { ::close(sockets_[0]); }

    [[nodiscard]] Line line() const { return Line(sockets_[0]); }
    [[nodiscard]] bool succeeds() const {
        int status = 0;
        return ::waitpid(pid_, &status, 0) == pid_ && status == 0;
    }

private:
    std::array<int, 2> sockets_{};
    pid_t pid_ = 0;
};

bool still_works(const Pair& pair) {
    pair.far.post_receive();
    return pair.near.send("alive") == IBV_WC_SUCCESS &&
           next_completion(pair.far.cq.get()).byte_len == 5;
}

TEST_CASE("a fork needs no protection, so a child keeps the pages of a region") {
    CHECK(ibv_is_fork_initialized() == IBV_FORK_UNNEEDED);
    const Pair pair;
    pair.far.memory.put("before");
    const Child child([&](const Line& line) {
        line.exchange();
        need(pair.far.memory.get(6) == "before");
    });
    CHECK(pair.near.write("after!", pair.far.memory.address(), pair.far.mr->rkey) ==
          IBV_WC_SUCCESS);
    CHECK(pair.far.memory.get(6) == "after!");
    child.line().exchange();
    CHECK(child.succeeds());
}

TEST_CASE("RDMA reaches a process that makes no call") {
    const Child child([](const Line& line) {
        const End end;
        line.connect(end);
        line.exchange();
    });
    const End end;
    const auto [address, rkey] = child.line().connect(end);
    const std::string text(10 * page, 'p');
    CHECK(end.write(text, address, static_cast<std::uint32_t>(rkey)) == IBV_WC_SUCCESS);
    end.memory.put(std::string(text.size(), '?'));
    CHECK(end.read(text.size(), address, static_cast<std::uint32_t>(rkey)) == IBV_WC_SUCCESS);
    CHECK(end.memory.get(text.size()) == text);
    child.line().exchange();
    CHECK(child.succeeds());
}

TEST_CASE("posting and polling are no cancellation points, whatever system calls they need") {
    const Child child([](const Line& line) {
        const End end(IBV_QPT_UD);
        connect(end.qp.get());
        end.post_receive();
        line.exchange(end.qp->qp_num);
        line.exchange();
        need(next_completion(end.cq.get()).status == IBV_WC_SUCCESS);
    });
    const End end(IBV_QPT_UD);
    connect(end.qp.get());
    ibv_ah_attr address = local_address(end.context.get());
    const auto ah = own(ibv_create_ah(end.pd.get(), &address));
    ibv_send_wr wr = {.opcode = IBV_WR_SEND};
    wr.wr.ud = {ah.get(), child.line().exchange(end.qp->qp_num), qkey};
    need(ibv_req_notify_cq(end.cq.get(), 0) == 0);

    // The first send asks the broker for a path, wakes the peer and raises an event. The second
    // fails, which is logged.
    std::vector<ibv_wc_status> statuses;
    std::thread([&] {
        pthread_cancel(pthread_self());
        for (const ibv_sge& data : {end.sge(8), ibv_sge{end.memory.address(), 8, 0}}) {
            end.post(wr, data);
            ibv_wc wc{};
            while (ibv_poll_cq(end.cq.get(), 1, &wc) == 0) {
            }
            statuses.push_back(wc.status);
        }
    }).join();
    CHECK(statuses == std::vector{IBV_WC_SUCCESS, IBV_WC_LOC_PROT_ERR});
    child.line().exchange();
    CHECK(child.succeeds());
}

TEST_CASE("a receiver that ends right after its completion has acknowledged the message") {
    using Ending = void (*)();
    const Ending ending = GENERATE(
        as<Ending>(), [] { std::exit(0); }, [] { ::_exit(0); },
        [] { ::execl("/bin/true", "true", nullptr); });
    const Child child([&](const Line& line) {
        const End end;
        line.connect(end);
        end.post_receive();
        line.exchange();
        for (ibv_wc wc{}; ibv_poll_cq(end.cq.get(), 1, &wc) == 0;) {
        }
        ending();
    });
    const End end;
    child.line().connect(end);
    child.line().exchange();
    CHECK(end.send("goodbye") == IBV_WC_SUCCESS);
    CHECK(child.succeeds());
}

TEST_CASE("a UC sender that ends right after its completion has delivered the message") {
    const Child child([](const Line& line) {
        const End end(IBV_QPT_UC);
        line.connect(end);
        line.exchange();
        ::_exit(end.send("last words"));
    });
    const End end(IBV_QPT_UC);
    child.line().connect(end);
    end.post_receive();
    child.line().exchange();
    CHECK(child.succeeds());
    CHECK(next_completion(end.cq.get()).byte_len == 10);
}

TEST_CASE("two shards that lose one peer at the same moment both go on", "[engine-in-child]") {
    const Pair pair;
    for (int round = 0; round < 20; ++round) {
        const std::array<End, 2> ends;
        const Child child([](const Line& line) {
            const std::array<End, 2> peers;
            for (const End& peer : peers) {
                line.connect(peer);
            }
            line.exchange();
        });
        for (const End& end : ends) {
            const auto [address, rkey] = child.line().connect(end);
            need(end.write("hello", address, static_cast<std::uint32_t>(rkey)) == IBV_WC_SUCCESS);
        }
        child.line().exchange();
        REQUIRE(child.succeeds());
        REQUIRE(still_works(pair));
    }
}

TEST_CASE_METHOD(Pair, "a child's commands and its exit leave the parent's connection alone") {
    CHECK(std::system("true") == 0);  // NOLINT(cert-env33-c)
    CHECK(Child([](const Line&) { std::exit(0); }).succeeds());
    CHECK(still_works(*this));
}

TEST_CASE_METHOD(Pair, "inherited handles fail in a child, which can destroy them all the same",
                 "[engine-in-child]") {
    const Child child([this](const Line&) {
        ibv_send_wr wr = {.opcode = IBV_WR_SEND};
        ibv_send_wr* refused = nullptr;
        ibv_wc wc{};
        need(ibv_post_send(near.qp.get(), &wr, &refused) == EINVAL && refused == &wr);
        need(ibv_poll_cq(near.cq.get(), 1, &wc) < 0);
        need(refusal(ibv_create_cq(near.context.get(), 1, nullptr, near.channel.get(), 0)) ==
             EINVAL);
        for (End* end : {&near, &far}) {
            need(ibv_destroy_qp(end->qp.get()) == 0 && ibv_dereg_mr(end->mr.get()) == 0);
            need(ibv_destroy_cq(end->cq.get()) == 0 && ibv_dealloc_pd(end->pd.get()) == 0);
            need(ibv_close_device(end->context.get()) == 0);
        }
    });
    CHECK(child.succeeds());
    CHECK(still_works(*this));
}

TEST_CASE("a child, even a daemon, can work on an inherited context and PD", "[engine-in-child]") {
    const bool is_daemon = GENERATE(false, true);
    End end;
    const Child child([&](const Line& line) {
        if (is_daemon) {
            need(::daemon(1, 1) == 0);
            ::close(end.context->async_fd);
        }
        end.qp.reset();
        end.cq = own(ibv_create_cq(end.context.get(), 8, nullptr, nullptr, 0));
        end.mr = own(ibv_reg_mr(end.pd.get(), end.memory.data(), page, all_rights));
        end.qp = end.create_qp(end.qp_attributes());
        line.connect(end);
        need(end.send("from the child") == IBV_WC_SUCCESS);
        end.qp.reset();
        end.mr.reset();
        line.exchange(ibv_dealloc_pd(end.pd.get()));
    });
    child.line().connect(end);
    end.post_receive();
    CHECK(next_completion(end.cq.get()).status == IBV_WC_SUCCESS);
    CHECK(end.memory.get(14) == "from the child");
    CHECK(child.line().exchange(0) == 0);
    CHECK(child.succeeds());
}

TEST_CASE_METHOD(Pair, "a child cannot take its parent's asynchronous events") {
    REQUIRE(near.write("bad", 0, 0) == IBV_WC_REM_ACCESS_ERR);
    CHECK(Child([this](const Line&) { need(!is_readable(far.context->async_fd)); }).succeeds());
    CHECK(next_event(far.context.get()).event_type == IBV_EVENT_QP_ACCESS_ERR);
}

TEST_CASE("a removed device flushes its queues, lets everything go, and comes back fresh") {
    {
        End end;
        connect(end.qp.get(), end.qp->qp_num);
        end.post_receive();
        REQUIRE(std::system(URXE_COMMAND " down >/dev/null") == 0);  // NOLINT(cert-env33-c)

        wait_until(
            [&] { return next_event(end.context.get()).event_type == IBV_EVENT_DEVICE_FATAL; });
        CHECK(next_completion(end.cq.get()).status == IBV_WC_WR_FLUSH_ERR);
        CHECK(refusal(ibv_alloc_pd(end.context.get())) != 0);
        CHECK(ibv_dealloc_pd(end.pd.release()) == 0);
        CHECK(ibv_destroy_cq(end.cq.release()) == 0);
        CHECK(ibv_destroy_qp(end.qp.release()) == 0);
        CHECK(ibv_dereg_mr(end.mr.release()) == 0);
    }
    CHECK(still_works(Pair()));
}

}  // namespace
}  // namespace urxe::test
