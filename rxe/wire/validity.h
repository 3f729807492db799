// The check on a burst that another process hands over whole, and so has not passed the decoder.
#pragma once

#include "rxe/wire/packet.h"

namespace urxe::wire {

inline bool has_valid_opcodes(const Header& header) {
    const bool is_whole = header.first && header.last && header.packets == 1;
    const bool reliable = is_reliable(header.service);
    if (header.extension != Extension::none && !header.last) {
        return false;
    }
    switch (header.operation) {
        case Operation::send:
            return (header.service != Service::ud || is_whole) &&
                   header.extension <= (reliable ? Extension::invalidate : Extension::immediate);
        case Operation::write:
            return header.service != Service::ud && header.extension <= Extension::immediate;
        case Operation::read_response: return reliable && header.extension == Extension::none;
        default:
            return header.operation <= Operation::congestion_notification && reliable && is_whole &&
                   header.extension == Extension::none;
    }
}

inline bool has_valid_size(const Header& header, std::uint32_t size) {
    switch (header.operation) {
        case Operation::send:
        case Operation::write:
        case Operation::read_response: break;
        case Operation::atomic_write: return size == sizeof(std::uint64_t);
        default: return size == 0;
    }
    if (header.packets <= 1) {
        return header.packets == 1 && size <= max_packet_payload;
    }
    const std::uint32_t most = std::uint32_t{header.packets} * header.mtu;
    return header.mtu <= max_packet_payload && size > most - header.mtu && size <= most &&
           (header.last || size == most);
}

// Whether a sequence of valid packets could carry it.
inline bool is_valid(const Header& header, std::uint32_t size) {
    return has_valid_opcodes(header) && has_valid_size(header, size);
}

}  // namespace urxe::wire
