#include "tools/broker/xrc_domains.h"

#include <fcntl.h>
#include <sys/stat.h>

namespace urxe::broker {

Result<DomainId> XrcDomains::open(ClientId process, Fd file, int flags) {
    constexpr std::size_t most_domains = 1024;  // each takes one of the broker's descriptors
    struct statx status{};
    if (statx(file.get(), "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status) != 0) {
        return fail_errno("cannot identify the XRC domain's file");
    }
    const FileIdentity identity = {
        std::uint64_t{status.stx_dev_major} << 32 | status.stx_dev_minor, status.stx_ino,
        static_cast<std::uint64_t>(status.stx_btime.tv_sec) << 32 | status.stx_btime.tv_nsec};
    auto entry =
        std::ranges::find(domains_, identity, [](auto& each) { return each.second.identity; });
    if (entry != domains_.end()) {
        if ((flags & O_EXCL) != 0) {
            return fail(EEXIST, "the file has an XRC domain already, and oflags has O_EXCL");
        }
    } else if ((flags & O_CREAT) == 0) {
        return fail(ENOENT, "the file has no XRC domain, and oflags lacks O_CREAT");
    } else if (domains_.size() == most_domains) {
        return fail(ENOMEM, "{} files have an XRC domain, which is the limit", most_domains);
    } else {
        entry =
            domains_.emplace(DomainId{++last_identity_}, Domain{identity, std::move(file)}).first;
    }
    entry->second.openings.insert(process);
    save(entry->first);
    return entry->first;
}

void XrcDomains::close(ClientId process, DomainId domain) {
    if (!is_open(process, domain)) {
        return;
    }
    std::multiset<ClientId>& openings = domains_.at(domain).openings;
    openings.erase(openings.find(process));
    save(domain);
}

void XrcDomains::close_all(ClientId process) {
    for (auto next = domains_.begin(); next != domains_.end();) {
        if (auto& [id, domain] = *next++; domain.openings.erase(process) != 0) {
            save(id);
        }
    }
}

void XrcDomains::save(DomainId domain) {
    if (Domain& state = domains_.at(domain); !state.openings.empty()) {
        journal_.put(Table::xrc_domains, domain, state);
    } else {
        journal_.erase(Table::xrc_domains, domain);
        domains_.erase(domain);
    }
}

Status XrcDomains::restore() {
    for (const std::uint64_t key : journal_.keys(Table::xrc_domains)) {
        URXE_TRY(journal_.get(Table::xrc_domains, key, domains_[DomainId{key}]));
        last_identity_ = key;
    }
    return {};
}

bool XrcDomains::is_open(ClientId process, DomainId domain) const {
    const auto entry = domains_.find(domain);
    return entry != domains_.end() && entry->second.openings.contains(process);
}

}  // namespace urxe::broker
