// The broker's ledger, joined to the file of saved limits and to the pages that clients count in.
#pragma once

#include "pool/ledger.h"
#include "tools/broker/journal.h"

#include <functional>
#include <memory>

namespace urxe::broker {

// One client's tally in the ledger.
class Share {
public:
    Share(Ledger& ledger, std::string path, Journal::Page tally)
        : tally_(std::move(tally)), member_(ledger, std::move(path), tally_.mapping.as<Tally>()) {}

    [[nodiscard]] const Journal::Page& tally() const { return tally_; }
    [[nodiscard]] const Tally& counts() const { return tally_.mapping.as<Tally>(); }
    Status charge(const Cost& cost, std::uint64_t serial) { return member_.charge(cost, serial); }

private:
    Journal::Page tally_;
    Ledger::Member member_;
};

// Takes paths as clients send them.
class Groups {
public:
    // Takes its limits from this file, and saves changes there. Without one, they are only kept.
    Status use_file(const std::string& file);

    Status set(const std::string& path, const Limits& changes);
    Status configure(const std::string& path, const Limits& defaults);
    Status remove(const std::string& path);
    Result<std::vector<GroupReport>> show(const std::optional<std::string>& path);
    void sample_peaks() { ledger_.sample_peaks(); }

    Result<std::unique_ptr<Share>> open_share(const std::string& path, Journal::Page tally);

    void save(Journal& journal) const;
    Status restore(const Journal& journal);
    // A journal does not name the file: other users' processes can write to it.
    void use_file_if_restored(const std::string& file);

private:
    Status change(const std::function<void(LimitsByPath&)>& edit);

    Ledger ledger_;
    std::string file_;
    bool lacks_file_ = false;
    LimitsByPath limits_;
    LimitsByPath defaults_;
};

}  // namespace urxe::broker
