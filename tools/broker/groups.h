// The broker's ledger, joined to the file of saved limits and to the pages that clients count in.
#pragma once

#include "net/os/mapping.h"
#include "pool/ledger.h"

#include <functional>
#include <memory>

namespace urxe::broker {

// One client's tally in the ledger.
class Share {
public:
    Share(Ledger& ledger, std::string path, Mapping tally)
        : tally_(std::move(tally)), member_(ledger, std::move(path), tally_.as<Tally>()) {}

    Status charge(const Cost& cost) { return member_.charge(cost); }

private:
    Mapping tally_;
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

    struct Opened {
        std::unique_ptr<Share> share;
        Fd tally;
    };
    Result<Opened> open_share(const std::string& path);

private:
    Status change(const std::function<void(LimitsByPath&)>& edit);

    Ledger ledger_;
    std::string file_;
    LimitsByPath limits_;
};

}  // namespace urxe::broker
