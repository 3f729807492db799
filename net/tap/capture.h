// A pcap file of RoCEv2 packets, to which any number of processes append.
#pragma once

#include "base/error.h"
#include "net/os/file_lock.h"
#include "rxe/wire/burst.h"
#include "rxe/wire/route.h"

#include <cstdint>
#include <optional>
#include <string>

namespace urxe {

// They are kept in the file's header, so every process that appends has the same.
struct CaptureBounds {
    std::optional<std::uint64_t> most_bytes;  // rounded down to whole KiB, and at least one
    bool headers_only = false;
};

class Capture {
public:
    enum class Integrity : bool { intact, corrupted };

    // Creates the file with these bounds, or continues one that another process has begun.
    static Result<Capture> open(const std::string& path, const CaptureBounds& bounds = {});
    // Continues through a descriptor of another capture.
    explicit Capture(Fd file);

    // Appends the burst's packets in one write, as Ethernet would carry them to port 4791,
    // whichever link they really take. After a failure or at its size, which is logged, it records
    // nothing more. Several threads may call it at once.
    void record(const Route& route, const Burst& burst, Integrity integrity = Integrity::intact);

    [[nodiscard]] const Fd& file() const { return file_; }

private:
    Status append_within_bounds(Bytes records);

    Fd file_;
    CaptureBounds bounds_;
    FileLock file_lock_;
    bool has_failed_ = false;
};

}  // namespace urxe
