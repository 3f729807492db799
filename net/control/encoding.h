// How messages, and the records of the broker's journal, become bytes: fields in order, numbers as
// the host stores them, a count before each sequence, and the index of the alternative before a
// variant. A class takes part by a member `fields` that ties them.
#pragma once

#include "net/control/fields.h"
#include "net/control/protocol.h"
#include "net/control/relay.h"
#include "rxe/cm/codec.h"
#include "rxe/foreign_enum.h"

#include <algorithm>
#include <cctype>
#include <set>

namespace urxe::broker::encoding {

inline constexpr std::size_t max_datagram_bytes = 4096;

template <class T, template <class...> class Template>
constexpr bool is_a = false;
template <template <class...> class Template, class... Arguments>
constexpr bool is_a<Template<Arguments...>, Template> = true;

template <class T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::same_as<T, Duration> ||
                 std::same_as<T, Time>;
template <class T>
concept Verbatim = Number<T> || std::same_as<T, ibv_qp_attr> || std::same_as<T, MemoryKey> ||
                   std::same_as<T, Syndrome>;
template <class T>
concept Sequence = is_a<T, std::vector> || is_a<T, std::basic_string>;
template <class T>
concept Array = requires(T array) { array.fill({}); };

// Only UD packets, XRC requests and the last ACKs of dead processes pass through the broker.
inline auto parts_of(Header& h) {
    return std::tie(h.service, h.extension, h.solicited, h.destination, h.psn, h.pkey,
                    h.extension_value, h.qkey, h.source, h.operation, h.first, h.last,
                    h.ack_request, h.packets, h.mtu, h.placement, h.selectivity, h.address, h.rkey,
                    h.dma_length, h.srqn, h.swap_add, h.compare, h.syndrome, h.msn);
}
auto parts_of(auto& value) {
    if constexpr (requires { value.fields(); }) {
        return value.fields();
    } else if constexpr (is_a<std::remove_cvref_t<decltype(value)>, std::pair>) {
        return std::tie(value.first, value.second);
    } else {
        return fields_of(value);
    }
}

// What the layout alone does not check.
bool is_valid(const auto& /*value*/) {
    return true;
}
inline bool is_valid(Role role) {
    return role <= Role::control;
}
inline bool is_valid(LinkChoice link) {
    return link <= LinkChoice::udp;
}
// The name becomes part of a path.
inline bool is_valid(const DeviceOptions& options) {
    const auto is_plain = [](unsigned char letter) {
        return std::isalnum(letter) || letter == '_';
    };
    return !options.name.empty() && options.name.size() < IBV_SYSFS_NAME_MAX &&
           std::ranges::all_of(options.name, is_plain) &&
           (options.address.empty() || parse_host_address(options.address));
}
inline bool is_valid(const Profile& profile) {
    return std::ranges::all_of(
        cap_table, [&](const CapInfo& cap) { return cap.check(profile[cap.cap]).has_value(); });
}
inline bool is_valid(Kind kind) {
    return index_of(kind) < kinds.size();
}
inline bool is_valid(Block block) {
    return static_cast<std::uint32_t>(block) < block_count;
}
inline bool is_valid(const ibv_event_type& type) {
    return number_in(type) <= IBV_EVENT_WQ_FATAL;
}
inline bool is_valid(const FaultSpec& spec) {
    return spec.validate().has_value();
}
inline bool is_valid(const Port& port) {
    return port.gids.size() <= gid_table_length;
}
inline bool is_valid(const event::Datagram& datagram) {
    const Header& header = datagram.header;
    if (header.operation == Operation::acknowledge) {
        return (header.service == Service::rc || header.service == Service::xrc) &&
               header.packets == 1 && datagram.payload.empty();
    }
    if (header.service != Service::ud) {
        return datagram.payload.size() <= max_relayed_bytes && is_relayable(datagram.burst());
    }
    return header.operation == Operation::send && header.first && header.last &&
           header.packets == 1 && header.extension <= Extension::immediate &&
           datagram.payload.size() <= max_datagram_bytes;
}
inline bool is_valid(const request::Multicast& request) {
    return request.datagram.header.service == Service::ud;
}

class Writer {
public:
    Writer() { packet_.bytes.reserve(usual_size); }

    Packet take() { return std::move(packet_); }

    template <class T>
    void write(T& value) {
        if constexpr (Verbatim<T>) {
            append(&value, sizeof value);
        } else if constexpr (std::same_as<T, Fd>) {
            packet_.descriptors.push_back(std::move(value));
        } else if constexpr (std::same_as<T, LentFd>) {
            value.received ? write(value.received) : packet_.lent.push_back(value.number);
        } else if constexpr (std::same_as<T, Qpn> || std::same_as<T, Psn>) {
            write_number(value.value());
        } else if constexpr (Sequence<T>) {
            write_number(static_cast<std::uint32_t>(value.size()));
            write_elements(value);
        } else if constexpr (Array<T>) {
            write_elements(value);
        } else if constexpr (is_a<T, std::set> || is_a<T, std::multiset>) {
            std::vector<typename T::value_type> elements(value.begin(), value.end());
            write(elements);
        } else if constexpr (std::same_as<T, cm::Mad>) {
            cm::MadBytes bytes = cm::encode(value);
            write(bytes);
        } else if constexpr (is_a<T, std::optional>) {
            write_number(value.has_value());
            if (value) {
                write(*value);
            }
        } else if constexpr (is_a<T, std::variant>) {
            write_number(static_cast<std::uint8_t>(value.index()));
            std::visit([this](auto& alternative) { this->write(alternative); }, value);
        } else {
            std::apply([&](auto&... parts) { (this->write(parts), ...); }, parts_of(value));
        }
    }

private:
    static constexpr std::size_t usual_size = 512;

    void write_number(auto number) { append(&number, sizeof number); }

    template <class T>
    void write_elements(T& elements) {
        if constexpr (Number<typename T::value_type>) {
            append(elements.data(), std::span(elements).size_bytes());
        } else {
            for (auto& element : elements) {
                write(element);
            }
        }
    }

    void append(const void* data, std::size_t size) {
        const auto* bytes = static_cast<const std::byte*>(data);
        packet_.bytes.insert(packet_.bytes.end(), bytes, bytes + size);
    }

    Packet packet_;
};

class Reader {
public:
    Reader(Bytes bytes, std::span<Fd> descriptors) : bytes_(bytes), descriptors_(descriptors) {}

    [[nodiscard]] bool at_end() const { return bytes_.empty() && descriptors_.empty(); }

    template <class T>
    [[nodiscard]] bool read(T& value) {
        return read_unchecked(value) && is_valid(std::as_const(value));
    }

private:
    template <class T>
    bool read_unchecked(T& value) {
        if constexpr (Verbatim<T>) {
            return take(&value, sizeof value);
        } else if constexpr (std::same_as<T, Qpn> || std::same_as<T, Psn>) {
            std::uint32_t number = 0;
            const bool good = read(number) && number <= mask24;
            value = T(number);
            return good;
        } else if constexpr (Sequence<T>) {
            // Bounds the memory that a message can claim: every element takes a byte at least.
            std::uint32_t size = 0;
            if (!read(size) || size > bytes_.size()) {
                return false;
            }
            value.resize(size);
            return read_elements(value);
        } else if constexpr (Array<T>) {
            return read_elements(value);
        } else if constexpr (is_a<T, std::set> || is_a<T, std::multiset>) {
            std::vector<typename T::value_type> elements;
            const bool good = read(elements);
            value = {elements.begin(), elements.end()};
            return good;
        } else if constexpr (is_a<T, std::optional>) {
            bool present = false;
            return read(present) && (!present || read(value.emplace()));
        } else if constexpr (is_a<T, std::variant>) {
            return read_alternative(value, std::make_index_sequence<std::variant_size_v<T>>{});
        } else {
            return std::apply([&](auto&... parts) { return (this->read(parts) && ...); },
                              parts_of(value));
        }
    }

    bool read_unchecked(bool& value) {
        std::uint8_t byte = 0;
        const bool good = read(byte) && byte <= 1;
        value = byte != 0;
        return good;
    }

    bool read_unchecked(cm::Mad& value) {
        cm::MadBytes bytes{};
        const std::optional<cm::Mad> mad = read(bytes) ? cm::decode(bytes) : std::nullopt;
        value = mad.value_or(value);
        return mad.has_value();
    }

    bool read_unchecked(LentFd& value) { return read(value.received); }

    bool read_unchecked(Fd& value) {
        if (descriptors_.empty()) {
            return false;
        }
        value = std::move(descriptors_.front());
        descriptors_ = descriptors_.subspan(1);
        return true;
    }

    template <class T>
    bool read_elements(T& elements) {
        if constexpr (Number<typename T::value_type>) {
            return take(elements.data(), std::span(elements).size_bytes());
        } else {
            return std::ranges::all_of(elements, [this](auto& each) { return this->read(each); });
        }
    }

    template <class T, std::size_t... Index>
    bool read_alternative(T& variant, std::index_sequence<Index...> /*indices*/) {
        std::uint8_t index = 0;
        return read(index) && ((index == Index && read(variant.template emplace<Index>())) || ...);
    }

    bool take(void* target, std::size_t size) {
        if (size > bytes_.size()) {
            return false;
        }
        std::ranges::copy(bytes_.first(size), static_cast<std::byte*>(target));
        bytes_ = bytes_.subspan(size);
        return true;
    }

    Bytes bytes_;
    std::span<Fd> descriptors_;
};

}  // namespace urxe::broker::encoding
