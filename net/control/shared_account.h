// A context's account as one process sees it: a tally that it shares with the broker.
#pragma once

#include "net/control/broker_socket.h"
#include "net/control/process_page.h"
#include "net/os/mapping.h"
#include "pool/charge.h"

namespace urxe::broker {

// Asks the broker only to charge, and only under a limit or a fault.
class SharedAccount final : public Account {
public:
    // `abandoned` turns true in a forked child, where the tally is still the parent's.
    static Result<std::unique_ptr<Account>> open(BrokerSocket& socket, const Fd& journal,
                                                 const ProcessPage& page, const bool& abandoned,
                                                 ShareId share, const std::string& path);

    SharedAccount(BrokerSocket& socket, const ProcessPage& page, const bool& abandoned,
                  ShareId share)
        : socket_(socket), page_(page), abandoned_(abandoned), share_(share) {}
    ~SharedAccount() override;

    Status charge(const Cost& cost) override;
    void uncharge(const Cost& cost) noexcept override;

private:
    BrokerSocket& socket_;
    const ProcessPage& page_;
    const bool& abandoned_;
    ShareId share_;
    Mapping tally_;
    std::uint64_t requests_ = 0;
};

// An account is the path that it was opened with, and its token is a sealed file that holds it.
Result<Fd> make_account_token(const std::string& path);
Result<std::string> read_account_token(const Fd& token);

}  // namespace urxe::broker
