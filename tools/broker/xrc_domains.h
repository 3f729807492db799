// The XRC domains that processes share by opening one file, and who has each of them open.
#pragma once

#include "base/error.h"
#include "net/control/events.h"

#include <sys/types.h>

#include <map>
#include <set>

namespace urxe::broker {

class XrcDomains {
public:
    // `flags` are O_CREAT and O_EXCL. A domain lasts until its last opening is closed.
    Result<DomainId> open(ClientId process, Fd file, int flags);
    void close(ClientId process, DomainId domain);
    void close_all(ClientId process);

    [[nodiscard]] bool is_open(ClientId process, DomainId domain) const;

private:
    struct Domain {
        std::pair<dev_t, ino_t> inode;
        Fd file;  // keeps the inode's number from being used again
        std::multiset<ClientId> openings;
    };

    std::map<DomainId, Domain> domains_;
    std::uint64_t last_identity_ = first_shared_domain;
};

}  // namespace urxe::broker
