#include "net/control/shared_account.h"

#include <array>
#include <tuple>

namespace urxe::broker {
namespace {

using TokenText = std::array<char, max_group_path_length + 1>;

}  // namespace

Result<std::unique_ptr<Account>> SharedAccount::open(BrokerSocket& socket, const Fd& journal,
                                                     const ProcessPage& page, const bool& abandoned,
                                                     ShareId share, const std::string& path) {
    auto opened = socket.call<reply::ShareOpened>(request::OpenShare{share, path});
    URXE_TRY(opened);
    auto account = std::make_unique<SharedAccount>(socket, page, abandoned, share);
    Result<Mapping> tally = Mapping::of_part(journal, opened->tally, sizeof(Tally));
    URXE_TRY(tally);
    account->tally_ = std::move(*tally);
    return account;
}

SharedAccount::~SharedAccount() {
    try {
        std::ignore = socket_.send(request::CloseShare{share_});
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it ends with the session
    }
}

Status SharedAccount::charge(const Cost& cost) {
    if (abandoned_ || page_.must_ask || !tally_.as<Tally>().add_if_unlimited(cost)) {
        URXE_TRY(socket_.call(request::Charge{share_, cost, ++requests_}));
    }
    return {};
}

void SharedAccount::uncharge(const Cost& cost) noexcept {
    if (!abandoned_) {
        tally_.as<Tally>().subtract(cost);
    }
}

Result<Fd> make_account_token(const std::string& path) {
    Result<Fd> token = create_shared_memory("urxe-account", sizeof(TokenText));
    URXE_TRY(token);
    if (pwrite(token->get(), path.data(), path.size(), 0) < 0) {
        return fail_errno("cannot write an account's token");
    }
    return token;
}

Result<std::string> read_account_token(const Fd& token) {
    const Result<Mapping> mapping = Mapping::of_shared_memory(token, sizeof(TokenText));
    if (!mapping) {
        return fail(EBADF, "the inherited context has lost its account: {}",
                    mapping.error().reason);
    }
    const TokenText& text = mapping->as<TokenText>();
    return std::string(text.begin(), std::ranges::find(text, '\0'));
}

}  // namespace urxe::broker
