// A client's socket to the broker, inside a program that may do anything to its descriptors.
#pragma once

#include "net/control/protocol.h"
#include "net/control/waiter.h"

#include <sys/types.h>

#include <chrono>
#include <memory>

namespace urxe::broker {

// Once the broker is gone, or has been silent for half a minute, calls fail with ENODEV.
class Channel {
public:
    explicit Channel(Fd socket);
    Channel(const Channel&) = delete;
    Channel& operator=(const Channel&) = delete;
    ~Channel() { close(); }

    void set_waiter(Waiter* waiter) { waiter_ = waiter; }

    Status send(Request request);
    // A Refused becomes its error.
    Result<Reply> receive(Packet room = {});

    template <class Expected = reply::Done>
    Result<Expected> call(Request request) {
        // If memory ran out after sending, a granted charge would be lost, and its reply would be
        // taken for the next request's.
        Packet room = reserve_packet();
        URXE_TRY(send(std::move(request)));
        return receive(std::move(room)).and_then(expect<Expected>);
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
    [[nodiscard]] int descriptor() const { return socket_.get(); }

    // Ends the connection for every process that has inherited it.
    void hang_up();
    // Closes only this process's descriptor.
    void close();
    Fd release() { return std::move(socket_); }

private:
    Status wait_for(short events);
    Failure lose(const Error& cause);

    Fd socket_;
    ino_t inode_ = 0;
    Waiter* waiter_ = nullptr;
};

}  // namespace urxe::broker
