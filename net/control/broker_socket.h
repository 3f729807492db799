// A client's socket to the broker, inside a program that may do anything to its descriptors.
#pragma once

#include "net/control/protocol.h"
#include "net/control/waiter.h"

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <memory>

namespace urxe::broker {

// Once the broker is gone and no other is found, or it has been silent for half a minute, calls
// fail with ENODEV.
class BrokerSocket {
public:
    explicit BrokerSocket(Fd socket);
    BrokerSocket(const BrokerSocket&) = delete;
    BrokerSocket& operator=(const BrokerSocket&) = delete;
    ~BrokerSocket() { close(); }

    void set_waiter(Waiter* waiter) { waiter_ = waiter; }

    // `find_broker` is run when a call finds the broker gone. If it succeeds, it has used
    // `continue_on`, and the call is made again.
    void set_recovery(std::function<Status()> find_broker) {
        find_broker_ = std::move(find_broker);
    }
    // Moves to another socket. The descriptor keeps its number, which a thread may be about to
    // poll.
    void continue_on(int socket);

    Status send(Request request) { return send(encode(std::move(request))); }
    // A Refused becomes its error.
    Result<Reply> receive(Packet room = {});

    template <class Expected = reply::Done>
    Result<Expected> call(Request request) {
        return exchange(encode(std::move(request))).and_then(expect<Expected>);
    }

    // For a request that is answered by any number of `Item`, and then Done.
    template <class Item>
    Result<std::vector<Item>> call_for_list(Request request) {
        URXE_TRY(send(std::move(request)));
        for (std::vector<Item> items;;) {
            Result<Reply> reply = receive();
            URXE_TRY(reply);
            if (std::holds_alternative<reply::Done>(*reply)) {
                return items;
            }
            Result<Item> item = expect<Item>(std::move(*reply));
            URXE_TRY(item);
            items.push_back(std::move(*item));
        }
    }

    template <class Expected>
    static Result<Expected> expect(Reply&& reply) {
        if (!std::holds_alternative<Expected>(reply)) {
            return fail(EPROTO, "the broker sent an unexpected reply, of kind {}", reply.index());
        }
        return std::get<Expected>(std::move(reply));
    }

    // Whether a message, or the end of input, comes within `timeout`.
    bool has_input(std::chrono::milliseconds timeout = {});

    // False if the socket is closed, also by the program. Its number is then never touched again.
    bool is_open();
    [[nodiscard]] bool has_timed_out() const { return has_timed_out_; }
    [[nodiscard]] int descriptor() const { return socket_.get(); }

    // Ends the connection for every process that has inherited it.
    void hang_up();
    // Closes only this process's descriptor.
    void close();
    Fd release() { return std::move(socket_); }

private:
    Status send(const Packet& packet);
    Result<Reply> exchange(const Packet& request);
    Status wait_for(short events);
    Failure lose(const Error& cause);

    Fd socket_;
    ino_t inode_ = 0;
    Waiter* waiter_ = nullptr;
    std::function<Status()> find_broker_;
    bool has_timed_out_ = false;
};

}  // namespace urxe::broker
