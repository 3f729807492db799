// One end of a ping-pong of sends.
#pragma once

#include "tools/benchmark/verbs.h"

namespace urxe::bench {

// Receives complete on `received`, and one send in eight on a CQ of its own.
class VerbsEnd {
public:
    VerbsEnd(const Device& device, ibv_cq* received, int socket)
        : end_(Endpoint(create_qp(device, received), device.create_buffer())
                   .connected_over(socket)) {
        end_.post_receive();
        end_.post_receive();
        trade(socket, true);
    }

    void send() {
        const bool is_signalled = ++sent_ % 8 == 0;
        end_.post(
            {.opcode = IBV_WR_SEND, .send_flags = is_signalled ? unsigned{IBV_SEND_SIGNALED} : 0},
            small_message);
        if (sent_ % 8 == 4) {
            poll_sends();
        }
    }
    void poll_sends() const { reap(end_.cq()); }
    [[nodiscard]] bool try_to_receive() const {
        ibv_wc completion;
        const bool has_come = ibv_poll_cq(end_.qp->recv_cq, 1, &completion) == 1;
        if (has_come) {
            require(completion.status == IBV_WC_SUCCESS, "a receive has failed");
            end_.post_receive();
        }
        return has_come;
    }

private:
    static ibv_qp* create_qp(const Device& device, ibv_cq* received) {
        ibv_qp_init_attr attributes{.send_cq = device.create_cq(),
                                    .recv_cq = received,
                                    .cap = {stream_depth, stream_depth, 1, 1, 0},
                                    .qp_type = IBV_QPT_RC};
        return made(ibv_create_qp(device.pd, &attributes), "ibv_create_qp");
    }

    Endpoint end_;
    unsigned sent_ = 0;
};

}  // namespace urxe::bench
