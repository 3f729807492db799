#include "tools/broker/xrc_domains.h"

#include <fcntl.h>
#include <sys/stat.h>

namespace urxe::broker {

Result<DomainId> XrcDomains::open(ClientId process, Fd file, int flags) {
    constexpr std::size_t most_domains = 1024;  // each takes one of the broker's descriptors
    struct stat status{};
    if (fstat(file.get(), &status) != 0) {
        return fail_errno("cannot identify the XRC domain's file");
    }
    const std::pair inode(status.st_dev, status.st_ino);
    auto entry = std::ranges::find(domains_, inode, [](auto& each) { return each.second.inode; });
    if (entry != domains_.end()) {
        if ((flags & O_EXCL) != 0) {
            return fail(EEXIST, "the file has an XRC domain already, and oflags has O_EXCL");
        }
    } else if ((flags & O_CREAT) == 0) {
        return fail(ENOENT, "the file has no XRC domain, and oflags lacks O_CREAT");
    } else if (domains_.size() == most_domains) {
        return fail(ENOMEM, "{} files have an XRC domain, which is the limit", most_domains);
    } else {
        entry = domains_.emplace(DomainId{++last_identity_}, Domain{inode, std::move(file)}).first;
    }
    entry->second.openings.insert(process);
    return entry->first;
}

void XrcDomains::close(ClientId process, DomainId domain) {
    if (!is_open(process, domain)) {
        return;
    }
    std::multiset<ClientId>& openings = domains_.at(domain).openings;
    openings.erase(openings.find(process));
    if (openings.empty()) {
        domains_.erase(domain);
    }
}

void XrcDomains::close_all(ClientId process) {
    for (auto& [id, domain] : domains_) {
        domain.openings.erase(process);
    }
    std::erase_if(domains_, [](const auto& entry) { return entry.second.openings.empty(); });
}

bool XrcDomains::is_open(ClientId process, DomainId domain) const {
    const auto entry = domains_.find(domain);
    return entry != domains_.end() && entry->second.openings.contains(process);
}

}  // namespace urxe::broker
