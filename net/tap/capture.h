// A pcap file of RoCEv2 packets, to which any number of processes append.
#pragma once

#include "base/error.h"
#include "net/os/fd.h"
#include "rxe/wire/burst.h"
#include "rxe/wire/route.h"

#include <string>

namespace urxe {

class Capture {
public:
    enum class Integrity : bool { intact, corrupted };

    // Creates the file, or continues one that another process has begun.
    static Result<Capture> open(const std::string& path);
    // Continues through a descriptor of another capture.
    explicit Capture(Fd file) : file_(std::move(file)) {}

    // Appends the burst's packets in one write, as Ethernet would carry them to port 4791,
    // whichever link they really take. After a failure, which is logged, it records nothing more.
    // Several threads may call it at once.
    void record(const Route& route, const Burst& burst, Integrity integrity = Integrity::intact);

    [[nodiscard]] const Fd& file() const { return file_; }

private:
    Fd file_;
    bool has_failed_ = false;
};

}  // namespace urxe
