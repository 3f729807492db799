// The XRC domains that processes share by opening one file, and who has each of them open.
#pragma once

#include "tools/broker/journal.h"

#include <map>
#include <set>

namespace urxe::broker {

class XrcDomains {
public:
    explicit XrcDomains(Journal& journal) : journal_(journal) {}
    Status restore();

    // `flags` are O_CREAT and O_EXCL. A domain lasts until its last opening is closed.
    Result<DomainId> open(ClientId process, Fd file, int flags);
    void close(ClientId process, DomainId domain);
    void close_all(ClientId process);

    [[nodiscard]] bool is_open(ClientId process, DomainId domain) const;

private:
    // The device, the inode, and its time of birth: only the first broker keeps the file open.
    using FileIdentity = std::array<std::uint64_t, 3>;
    struct Domain {
        FileIdentity identity{};
        Fd file;  // keeps the inode's number from being used again
        std::multiset<ClientId> openings;

        auto fields() { return std::tie(identity, openings); }
    };

    // Erases it if nobody has it open.
    void save(DomainId domain);

    Journal& journal_;
    std::map<DomainId, Domain> domains_;
    std::uint64_t last_identity_ = first_shared_domain;
};

}  // namespace urxe::broker
