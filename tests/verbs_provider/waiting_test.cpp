// Threads that block at a completion channel often enough to drive the device themselves.
#include "tests/catch.h"
#include "tests/verbs_provider/fixture.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <fstream>
#include <future>
#include <string>
#include <thread>

namespace urxe::test {
namespace {

bool await_event(const End& end) {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    if (ibv_get_cq_event(end.channel.get(), &cq, &context) != 0) {
        return false;
    }
    ibv_ack_cq_events(cq, 1);
    return cq == end.cq.get();
}

void await_message(const End& end) {
    for (bool has_come = false; !has_come;) {
        need(await_event(end) && ibv_req_notify_cq(end.cq.get(), 0) == 0);
        for (ibv_wc wc{}; ibv_poll_cq(end.cq.get(), 1, &wc) == 1;) {
            need(wc.status == IBV_WC_SUCCESS);
            has_come = has_come || wc.opcode == IBV_WC_RECV;
        }
    }
}

// Leaves the near CQ empty and armed, and no event of its unread.
struct Sleepers : Pair {
    Sleepers() {
        constexpr int rounds = 300;
        for (const End* end : {&near, &far}) {
            end->post_receive();
            need(ibv_req_notify_cq(end->cq.get(), 0) == 0);
        }
        auto echo = std::async(std::launch::async, [this] {
            for (int round = 0; round < rounds; ++round) {
                await_message(far);
                far.post_receive();
                far.post({.opcode = IBV_WR_SEND}, far.sge(8));
            }
        });
        for (int round = 0; round < rounds; ++round) {
            near.post({.opcode = IBV_WR_SEND}, near.sge(8));
            await_message(near);
            near.post_receive();
        }
        echo.get();
        // After this write no completion is to come, and the last arm has given its one event.
        near.post(
            {.opcode = IBV_WR_RDMA_WRITE, .wr = {.rdma = {far.memory.address(), far.mr->rkey}}},
            near.sge(1));
        while (next_completion(near.cq.get()).opcode != IBV_WC_RDMA_WRITE) {
        }
        need(await_event(near));
        need(ibv_req_notify_cq(near.cq.get(), 0) == 0);
    }
};

TEST_CASE_METHOD(Sleepers, "a waiting thread gets the event that another thread causes") {
    auto woken = std::async(std::launch::async, [this] { return await_event(near); });
    REQUIRE(move_to(near.qp.get(), IBV_QPS_ERR) == 0);
    CHECK(woken.get());
    CHECK(!is_readable(near.channel->fd));
}

TEST_CASE_METHOD(Sleepers, "a program that stops waiting for events is still served") {
    near.memory.put("served");
    far.post({.opcode = IBV_WR_RDMA_READ, .wr = {.rdma = {near.memory.address(), near.mr->rkey}}},
             far.sge(6, page));
    while (next_completion(far.cq.get()).opcode != IBV_WC_RDMA_READ) {
    }
    CHECK(far.memory.get(6, page) == "served");
    far.post({.opcode = IBV_WR_SEND}, far.sge(8));
    wait_until([this] { return is_readable(near.channel->fd); });
    CHECK(await_event(near));
}

TEST_CASE_METHOD(Sleepers, "a habit of waiting does not make a non-blocking channel wait") {
    ::fcntl(near.channel->fd, F_SETFL, O_NONBLOCK);
    CHECK((!await_event(near) && errno == EAGAIN));
}

TEST_CASE_METHOD(Sleepers, "a thread with a habit of waiting can be interrupted, or cancelled") {
    struct sigaction action{};
    action.sa_handler = [](int) {};
    ::sigaction(SIGUSR1, &action, nullptr);
    std::atomic<int> error = 0;
    std::thread waiter([&] {
        error = await_event(near) ? -1 : errno;
        await_event(near);
    });
    wait_until([&] { return error != 0 || ::pthread_kill(waiter.native_handle(), SIGUSR1) != 0; });
    CHECK(error == EINTR);
    ::pthread_cancel(waiter.native_handle());
    waiter.join();
}

bool is_asleep(pid_t thread) {
    std::string line;
    std::getline(std::ifstream("/proc/self/task/" + std::to_string(thread) + "/stat"), line);
    return line.find(") S ") != std::string::npos;
}

bool blocks_signals(pid_t thread) {
    std::ifstream status("/proc/self/task/" + std::to_string(thread) + "/status");
    std::string word;
    while (status >> word && word != "SigBlk:") {
    }
    return status >> word && (std::stoull(word, nullptr, 16) >> (SIGUSR1 - 1) & 1) != 0;
}

TEST_CASE_METHOD(Sleepers, "a waiting thread does not read the file that takes its number") {
    std::array<int, 2> pipe{};
    REQUIRE(::pipe(pipe.data()) == 0);
    REQUIRE(::write(pipe[1], "x", 1) == 1);
    const int number = near.channel->fd;
    const int duplicate = ::dup(number);
    std::atomic<pid_t> thread = 0;
    std::atomic<bool> has_returned = false;
    std::thread waiter([&] {
        thread = ::gettid();
        await_event(near);
        has_returned = true;
    });
    wait_until([&] { return thread != 0 && is_asleep(thread); });
    ::dup2(pipe[0], number);
    wait_until([&] { return has_returned || (!blocks_signals(thread) && is_asleep(thread)); });
    CHECK(!has_returned);
    CHECK(is_readable(pipe[0]));
    ::pthread_cancel(waiter.native_handle());
    waiter.join();
    ::dup2(duplicate, number);
    for (const int fd : {duplicate, pipe[0], pipe[1]}) {
        ::close(fd);
    }
}

TEST_CASE_METHOD(Sleepers, "a process's signal goes to its main thread, also while that waits") {
    static std::atomic<pid_t> handled_by;
    struct sigaction action{};
    action.sa_handler = [](int) { handled_by = ::gettid(); };
    ::sigaction(SIGUSR1, &action, nullptr);
    std::atomic<bool> has_returned = false;
    auto strayed = std::async(std::launch::async, [&] {
        bool has_strayed = false;
        for (;;) {
            wait_until([&] { return has_returned || is_asleep(::getpid()); });
            if (has_returned) {
                return has_strayed;
            }
            handled_by = 0;
            ::kill(::getpid(), SIGUSR1);
            wait_until([] { return handled_by != 0; });
            has_strayed = has_strayed || handled_by != ::getpid();
        }
    });
    const int error = await_event(near) ? 0 : errno;
    has_returned = true;
    CHECK(error == EINTR);
    CHECK(!strayed.get());
}

}  // namespace
}  // namespace urxe::test
