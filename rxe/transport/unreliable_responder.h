// The responder of a UC or UD QP: executes what arrives whole, and drops the rest (IBA 9.8).
#pragma once

#include "rxe/transport/executor.h"
#include "rxe/transport/framing.h"

namespace urxe {

class UnreliableResponder {
public:
    explicit UnreliableResponder(Qp& qp) : qp_(qp), executor_(qp) {}

    void start(Psn expected) { expected_ = expected; }
    void stop() { executor_.stop(); }

    void receive(const Route& route, const Burst& burst);

    [[nodiscard]] Psn expected() const { return expected_; }

private:
    void receive_connected(const Burst& burst);
    void on_refusal(const Refusal& refusal);

    Qp& qp_;
    Framing framing_;
    Executor executor_;
    Psn expected_;
    bool is_in_message_ = false;
    bool has_explained_ = false;
};

}  // namespace urxe
