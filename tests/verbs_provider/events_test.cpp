// Completion channels and asynchronous events.
#include "tests/catch.h"
#include "tests/verbs_provider/fixture.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <future>
#include <thread>
#include <utility>
#include <vector>

namespace urxe::test {
namespace {

void make_fail(ibv_qp* qp) {
    connect(qp, qp->qp_num);
    need(move_to(qp, IBV_QPS_ERR) == 0);
}

// A receive on a failed QP completes at once.
void cause_event(const End& end) {
    need(ibv_req_notify_cq(end.qp->recv_cq, 0) == 0);
    end.post_receive();
    next_completion(end.qp->recv_cq);
}

ibv_cq* take_event(ibv_comp_channel* channel) {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    return ibv_get_cq_event(channel, &cq, &context) == 0 ? cq : nullptr;
}

TEST_CASE_METHOD(Pair, "an armed CQ wakes a sleeping thread, once") {
    far.post_receive();
    far.post_receive();
    REQUIRE(ibv_req_notify_cq(far.cq.get(), 0) == 0);
    auto woken = std::async(std::launch::async, take_event, far.channel.get());
    CHECK(near.send("wake") == IBV_WC_SUCCESS);
    CHECK(woken.get() == far.cq.get());
    ibv_ack_cq_events(far.cq.get(), 1);

    CHECK(near.send("again") == IBV_WC_SUCCESS);
    ::fcntl(far.channel->fd, F_SETFL, O_NONBLOCK);
    CHECK(refusal(take_event(far.channel.get())) == EAGAIN);
}

TEST_CASE_METHOD(Pair, "a CQ that is armed for solicited completions ignores the others") {
    far.post_receive();
    far.post_receive();
    REQUIRE(ibv_req_notify_cq(far.cq.get(), 1) == 0);
    CHECK(near.send("quiet") == IBV_WC_SUCCESS);
    next_completion(far.cq.get());
    CHECK_FALSE(is_readable(far.channel->fd));
    CHECK(near.run({.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SOLICITED}) == IBV_WC_SUCCESS);
    next_completion(far.cq.get());
    CHECK(is_readable(far.channel->fd));
}

TEST_CASE("an idle event descriptor is neither readable nor writable") {
    const End end;
    for (const int fd : {end.channel->fd, end.context->async_fd}) {
        pollfd entry = {.fd = fd, .events = POLLIN | POLLOUT};
        CHECK(::poll(&entry, 1, 0) == 0);

        fd_set writable;
        FD_ZERO(&writable);
        FD_SET(fd, &writable);
        timeval no_wait{};
        CHECK(::select(fd + 1, nullptr, &writable, nullptr, &no_wait) == 0);

        const int epoll = ::epoll_create1(EPOLL_CLOEXEC);
        epoll_event event = {.events = EPOLLIN | EPOLLOUT};
        REQUIRE(::epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0);
        CHECK(::epoll_wait(epoll, &event, 1, 0) == 0);
        ::close(epoll);
    }
}

TEST_CASE("a completion channel with a CQ costs one descriptor") {
    const auto count_descriptors = [] {
        return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
    };
    const End end;
    const auto before = count_descriptors();
    auto channel = own(ibv_create_comp_channel(end.context.get()));
    auto cq = own(ibv_create_cq(end.context.get(), 1, nullptr, channel.get(), 0));
    CHECK(count_descriptors() == before + 1);
    cq.reset();
    channel.reset();
    CHECK(count_descriptors() == before);
}

TEST_CASE("each event is an edge, and the descriptor is readable until the last is read") {
    const End end;
    make_fail(end.qp.get());
    const int epoll = ::epoll_create1(EPOLL_CLOEXEC);
    epoll_event event = {.events = EPOLLIN | EPOLLET};
    REQUIRE(::epoll_ctl(epoll, EPOLL_CTL_ADD, end.channel->fd, &event) == 0);
    for (int i = 0; i < 3; ++i) {
        cause_event(end);
        CHECK(::epoll_wait(epoll, &event, 1, 30'000) == 1);
    }
    for (int i = 0; i < 3; ++i) {
        REQUIRE(is_readable(end.channel->fd));
        CHECK(take_event(end.channel.get()) == end.cq.get());
    }
    CHECK_FALSE(is_readable(end.channel->fd));
    ibv_ack_cq_events(end.cq.get(), 3);
    ::close(epoll);
}

TEST_CASE("several readers of one channel get each event once") {
    constexpr int readers = 3;
    constexpr int each = 1000;
    const End end;
    make_fail(end.qp.get());
    const auto read_share = [&] {
        for (int i = 0; i < each; ++i) {
            need(take_event(end.channel.get()) == end.cq.get());
        }
    };
    std::array<std::future<void>, readers> done;
    for (auto& reader : done) {
        reader = std::async(std::launch::async, read_share);
    }
    for (int i = 0; i < readers * each; ++i) {
        cause_event(end);
    }
    for (auto& reader : done) {
        reader.get();
    }
    CHECK_FALSE(is_readable(end.channel->fd));
    ibv_ack_cq_events(end.cq.get(), readers * each);
}

TEST_CASE("a thread that waits for an event can be interrupted, or cancelled") {
    const End end;
    struct sigaction interrupting{};
    struct sigaction former{};
    interrupting.sa_handler = [](int) {};
    REQUIRE(::sigaction(SIGUSR1, &interrupting, &former) == 0);
    std::atomic<int> error = 0;
    std::thread waiter([&] {
        error = refusal(take_event(end.channel.get()));
        for (;;) {
            take_event(end.channel.get());
        }
    });
    wait_until([&] { return ::pthread_kill(waiter.native_handle(), SIGUSR1) == 0 && error != 0; });
    CHECK(error == EINTR);
    ::pthread_cancel(waiter.native_handle());
    waiter.join();
    ::sigaction(SIGUSR1, &former, nullptr);
}

TEST_CASE("with O_ASYNC an event sends SIGIO") {
    static std::atomic<int> signals;
    const End end;
    make_fail(end.qp.get());
    const auto former = std::signal(SIGIO, [](int) { ++signals; });
    REQUIRE(::fcntl(end.channel->fd, F_SETOWN, ::getpid()) == 0);
    REQUIRE(::fcntl(end.channel->fd, F_SETFL, O_ASYNC) == 0);
    cause_event(end);
    wait_until([] { return signals == 1; });
    std::signal(SIGIO, former);
}

TEST_CASE("events go on to a duplicate of a closed descriptor") {
    const End end;
    make_fail(end.qp.get());
    ::close(std::exchange(end.channel->fd, ::dup(end.channel->fd)));
    cause_event(end);
    CHECK(take_event(end.channel.get()) == end.cq.get());
    ibv_ack_cq_events(end.cq.get(), 1);
}

TEST_CASE("the file that takes the number of a closed channel is left alone") {
    const bool is_seen_by_shim = GENERATE(true, false);
    const End end;
    make_fail(end.qp.get());
    std::array<int, 2> pipe{};
    REQUIRE(::pipe2(pipe.data(), O_NONBLOCK) == 0);
    const int fd = end.channel->fd;
    REQUIRE((is_seen_by_shim ? ::dup2(pipe[0], fd) : ::syscall(SYS_dup3, pipe[0], fd, 0)) == fd);
    cause_event(end);
    cause_event(end);
    CHECK_FALSE(is_readable(fd));

    std::array<char, 16> text{};
    REQUIRE(::write(pipe[1], "the pipe", 8) == 8);
    CHECK(::read(fd, text.data(), text.size()) == 8);
    CHECK(std::string_view(text.data()) == "the pipe");
    ::close(pipe[0]);
    ::close(pipe[1]);
}

TEST_CASE("no event is lost, however many are unread") {
    constexpr int count = 3000;
    const End end;
    make_fail(end.qp.get());
    ::fcntl(end.channel->fd, F_SETFL, O_NONBLOCK);
    for (int i = 0; i < count; ++i) {
        cause_event(end);
    }
    int taken = 0;
    while (take_event(end.channel.get()) != nullptr) {
        ++taken;
    }
    ibv_ack_cq_events(end.cq.get(), taken);
    CHECK(taken == count);
}

TEST_CASE("the unread events of a destroyed QP vanish, and the others keep their order") {
    const End end;
    ibv_srq_init_attr sizes = {.attr = {.max_wr = 1, .max_sge = 1}};
    const auto srq = own(ibv_create_srq(end.pd.get(), &sizes));
    ibv_qp_init_attr_ex wanted = end.qp_attributes();
    wanted.srq = srq.get();
    std::vector<Owned<ibv_qp>> qps(200);
    for (auto& qp : qps) {
        qp = end.create_qp(wanted);
        make_fail(qp.get());
    }
    for (std::size_t index = 0; index < qps.size(); index += 2) {
        qps[index].reset();
    }
    for (std::size_t index = 1; index < qps.size(); index += 2) {
        REQUIRE(next_event(end.context.get()).element.qp == qps[index].get());
    }
    CHECK_FALSE(is_readable(end.context->async_fd));
}

TEST_CASE("destroying a CQ takes back its unread event, and waits for the one that was read") {
    End end;
    make_fail(end.qp.get());
    cause_event(end);
    cause_event(end);
    ibv_cq* cq = take_event(end.channel.get());
    end.qp.reset();
    auto destroyed = std::async(std::launch::async, ibv_destroy_cq, end.cq.release());
    wait_until([&] { return !is_readable(end.channel->fd); });
    CHECK(destroyed.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout);
    ibv_ack_cq_events(cq, 1);
    CHECK(destroyed.get() == 0);
}

TEST_CASE("a CQ that overruns says so") {
    End end;
    end.qp.reset();
    end.cq = own(ibv_create_cq(end.context.get(), 1, nullptr, nullptr, 0));
    end.qp = end.create_qp(end.qp_attributes());
    make_fail(end.qp.get());
    for (int i = 0; i <= end.cq->cqe; ++i) {
        end.post_receive();
    }
    const ibv_async_event event = next_event(end.context.get());
    CHECK(event.event_type == IBV_EVENT_CQ_ERR);
    CHECK(event.element.cq == end.cq.get());
}

TEST_CASE_METHOD(Pair, "a drained send queue says so, and holds new requests until RTS") {
    ibv_qp_attr drain = {.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1};
    REQUIRE(ibv_modify_qp(near.qp.get(), &drain, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY) == 0);
    CHECK(next_event(near.context.get()).event_type == IBV_EVENT_SQ_DRAINED);
    near.post({.opcode = IBV_WR_RDMA_WRITE}, {});
    ibv_wc wc{};
    CHECK(ibv_poll_cq(near.cq.get(), 1, &wc) == 0);
    REQUIRE(move_to(near.qp.get(), IBV_QPS_RTS) == 0);
    CHECK(next_completion(near.cq.get()).status == IBV_WC_SUCCESS);
}

}  // namespace
}  // namespace urxe::test
