#include "net/tap/capture.h"

#include "net/control/identity.h"
#include "net/os/futex_lock.h"
#include "net/os/log.h"
#include "net/os/per_process.h"
#include "net/tap/record_file.h"
#include "rxe/wire/layout.h"
#include "rxe/wire/packet.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <mutex>
#include <utility>
#include <vector>

namespace urxe {
namespace {

constexpr std::uint32_t whole_packets = 65535;
constexpr std::uint32_t headers_and_mads = 384;

// The format's own headers are in the writer's byte order.
struct FileHeader {
    std::uint32_t magic = 0xa1b23c4d;  // with nanoseconds
    std::uint16_t major_version = 2;
    std::uint16_t minor_version = 4;
    std::uint32_t reserved = 0;
    std::uint32_t most_kib = 0;  // urxe's own use of a field that readers ignore; 0 for no bound
    std::uint32_t snapshot_length = whole_packets;
    std::uint32_t link_type = 1;  // Ethernet
};

struct RecordHeader {
    std::uint32_t seconds;
    std::uint32_t nanoseconds;
    std::uint32_t captured_length;
    std::uint32_t length;
};

using MacAddress = std::array<std::uint8_t, 6>;

struct EthernetHeader {
    MacAddress destination;
    MacAddress source;
    wire::Be16 type;
};

// The file's lock excludes only other processes. This one is for threads, of all devices.
struct CaptureLock {
    FutexLock lock;
};

// A made-up, locally administered address.
MacAddress mac_of(const Gid& gid) {
    const std::uint8_t flags = gid.is_multicast() ? 0x03 : 0x02;
    return {flags, 0, gid.raw[12], gid.raw[13], gid.raw[14], gid.raw[15]};
}

std::size_t framing_size(const Route& route) {
    return sizeof(EthernetHeader) + wire::ip_header_size(route) + wire::udp_header_size;
}

// Returns the room for the packet.
MutableBytes append_record(std::vector<std::byte>& records, Duration time, const Route& route,
                           wire::UdpPorts ports, std::size_t packet_size) {
    const auto length = static_cast<std::uint32_t>(framing_size(route) + packet_size);
    records.resize(records.size() + sizeof(RecordHeader) + length);
    MutableBytes out = std::span(records).last(sizeof(RecordHeader) + length);

    const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
    wire::put(out,
              RecordHeader{static_cast<std::uint32_t>(seconds.count()),
                           static_cast<std::uint32_t>((time - seconds).count()), length, length});
    const std::uint16_t type = route.destination.is_ipv4() ? 0x0800 : 0x86dd;
    wire::put(out, EthernetHeader{mac_of(route.destination), mac_of(route.source), type});
    wire::write_ip_header(route, packet_size, out);
    wire::write_udp_header(ports, packet_size, out.subspan(wire::ip_header_size(route)));
    return out.last(packet_size);
}

// Cuts the payload off the last record, which holds `packet`.
void keep_headers(std::vector<std::byte>& records, const Route& route, Bytes packet) {
    const std::optional<Burst> decoded = wire::decode(packet);
    const std::size_t payload = decoded ? decoded->payload.size() : 0;
    if (payload == 0) {
        return;
    }
    const std::size_t cut = (payload + 3) / 4 * 4 + wire::icrc_size;
    const std::size_t length = framing_size(route) + packet.size();
    const auto captured = static_cast<std::uint32_t>(length - cut);
    std::memcpy(&records[records.size() - length - sizeof(RecordHeader)] +
                    offsetof(RecordHeader, captured_length),
                &captured, sizeof captured);
    records.resize(records.size() - cut);
}

// Not libc's `write`, at which a thread could be cancelled with a shard's lock held.
Status append(const Fd& file, Bytes bytes) {
    const long written = ::syscall(SYS_write, file.get(), bytes.data(), bytes.size());
    if (written != std::ssize(bytes)) {
        errno = written < 0 ? errno : ENOSPC;
        return fail_errno("cannot write to the capture file");
    }
    return {};
}

Status begin_or_check(const Fd& file, const std::string& path, const CaptureBounds& bounds) {
    const std::uint64_t most_kib =
        bounds.most_bytes ? std::max<std::uint64_t>(*bounds.most_bytes >> 10, 1) : 0;
    const FileHeader ours = {
        .most_kib =
            std::in_range<std::uint32_t>(most_kib) ? static_cast<std::uint32_t>(most_kib) : 0,
        .snapshot_length = bounds.headers_only ? headers_and_mads : whole_packets};
    FileHeader found;
    const ssize_t size = ::pread(file.get(), &found, sizeof found, 0);
    if (size == 0) {
        return append(file, std::as_bytes(std::span(&ours, 1)));
    }
    if (size != sizeof found || found.magic != ours.magic || found.link_type != ours.link_type) {
        return fail(EEXIST, "{} holds something other than a capture by urxe; name another file",
                    path);
    }
    return {};
}

}  // namespace

Capture::Capture(Fd file) : file_(std::move(file)) {
    if (FileHeader header; ::pread(file_.get(), &header, sizeof header, 0) == sizeof header) {
        bounds_.headers_only = header.snapshot_length == headers_and_mads;
        if (header.most_kib != 0) {
            bounds_.most_bytes = std::uint64_t{header.most_kib} << 10;
        }
    }
}

Result<Capture> Capture::open(const std::string& path, const CaptureBounds& bounds) {
    Result<RecordFile> opened =
        open_record_file("capture", path, capture_flags, broker::find_spare_capture());
    URXE_TRY(opened);
    Fd file = std::move(opened->file);
    // Only the header: on NFS, `flock` would wait for the locks of capture_senders.h.
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = sizeof(FileHeader)};
    ::fcntl(file.get(), F_OFD_SETLKW, &lock);
    Status begun = begin_or_check(file, path, bounds);
    lock.l_type = F_UNLCK;
    ::fcntl(file.get(), F_OFD_SETLK, &lock);
    return begun.map([&] { return Capture(std::move(file)); });
}

void Capture::record(const Route& route, const Burst& burst, Integrity integrity) {
    const std::atomic_ref has_failed(has_failed_);
    if (has_failed) {
        return;
    }
    const Duration time = std::chrono::system_clock::now().time_since_epoch();
    const auto block = static_cast<std::uint16_t>(burst.header.destination.block());
    const wire::UdpPorts ports{.source = static_cast<std::uint16_t>(0xc000 | block)};
    std::vector<std::byte> records;
    records.reserve(burst.payload.size() + std::size_t{256} * burst.header.packets);
    for (wire::Encoder encoder(burst); !encoder.done();) {
        const MutableBytes packet = append_record(records, time, route, ports, encoder.next_size());
        encoder.write_next(packet, wire::Icrc(route, ports, packet.size()));
        if (integrity == Integrity::corrupted) {
            packet.back() ^= std::byte{1};
        }
        if (bounds_.headers_only && burst.header.destination != gsi_qpn) {
            keep_headers(records, route, packet);
        }
    }
    if (const Status appended = append_within_bounds(records);
        !appended && !has_failed.exchange(true)) {
        log::warn("{}; the capture ends here", appended.error().reason);
    }
}

Status Capture::append_within_bounds(Bytes records) {
    if (!bounds_.most_bytes) {
        return append(file_, records);
    }
    const std::scoped_lock lock(PerProcess<CaptureLock>::get().lock);
    if (!file_lock_.acquire(file_)) {
        return {};  // these are lost to a process that is stopped
    }
    struct stat status{};
    ::fstat(file_.get(), &status);
    Status appended = status.st_size + records.size() <= *bounds_.most_bytes
                          ? append(file_, records)
                          : fail(EFBIG, "the capture file has reached its --pcap-size");
    FileLock::release(file_);
    return appended;
}

}  // namespace urxe
