// The messages of InfiniBand communication management (IBA 12.6), decoded.
#pragma once

#include "rxe/types.h"
#include "rxe/wire/route.h"

#include <array>
#include <cstdint>
#include <variant>

namespace urxe::cm {

// One end's name for a connection or for a SIDR request. Zero means "not known yet".
enum class CommId : std::uint32_t {};

template <std::size_t Size>
using Data = std::array<std::byte, Size>;

// Timeouts travel as five-bit exponents.
constexpr Duration timeout_of(std::uint8_t exponent) {
    return Duration(std::int64_t{4096} << (exponent & 31));
}

// The transport service type, with the extended transport type above it.
enum class Transport : std::uint8_t { rc = 0, uc = 1, xrc = 1 << 2 | 3 };

// The message that an MRA or a REJ answers.
enum class Subject : std::uint8_t { req, rep, other };

// IBA 12.6.7.2. A peer may give others.
enum class RejectReason : std::uint16_t {
    timeout = 4,  // the additional information is the sender's CA GUID
    invalid_comm_id = 6,
    invalid_service_id = 8,
    invalid_transport = 9,
    stale_connection = 10,
    invalid_gid = 12,
    invalid_mtu = 26,  // the additional information is an MTU that the sender would accept
    consumer = 28,
    vendor_option = 35,
};

enum class SidrStatus : std::uint8_t { valid, unsupported, rejected };

// Enhanced connection establishment: options that two devices of one vendor may agree on.
struct Ece {
    std::uint32_t vendor = 0;
    std::uint32_t options = 0;
};

// In every message "local" is the sender, and "remote" the receiver.

struct Req {
    CommId local_id{};
    std::uint64_t service_id = 0;
    std::uint64_t ca_guid = 0;
    Transport transport = Transport::rc;
    Qpn qpn;
    Psn starting_psn;
    std::uint8_t responder_resources = 0;
    std::uint8_t initiator_depth = 0;
    std::uint8_t retry_count = 0;
    std::uint8_t rnr_retry_count = 0;
    bool flow_control = false;
    bool srq = false;
    std::uint8_t remote_response_timeout = 0;
    std::uint8_t local_response_timeout = 0;
    std::uint8_t max_retries = 0;
    std::uint16_t pkey = default_pkey;
    std::uint8_t mtu = 0;      // an ibv_mtu
    std::uint32_t lids = ~0U;  // RoCE has none, so both are the permissive LID
    Route path;
    std::uint8_t ack_timeout = 0;
    Ece ece;
    Data<92> private_data{};
};

struct Mra {
    CommId local_id{};
    CommId remote_id{};
    Subject subject = Subject::req;
    std::uint8_t service_timeout = 0;
};

struct Rej {
    CommId local_id{};
    CommId remote_id{};
    Subject subject = Subject::req;
    RejectReason reason = RejectReason::consumer;
    std::uint8_t info_length = 0;
    std::uint64_t info = 0;  // the first eight bytes of the additional information
    Data<148> private_data{};
};

struct Rep {
    CommId local_id{};
    CommId remote_id{};
    std::uint64_t ca_guid = 0;
    Qpn qpn;
    Qpn xrc_qpn;  // XRC names its target QP in the field of the EE context
    Psn starting_psn;
    std::uint8_t responder_resources = 0;
    std::uint8_t initiator_depth = 0;
    std::uint8_t target_ack_delay = 0;
    std::uint8_t rnr_retry_count = 0;
    bool flow_control = false;
    bool srq = false;
    Ece ece;
    Data<196> private_data{};

    [[nodiscard]] Qpn qpn_for(Transport transport) const {
        return transport == Transport::xrc ? xrc_qpn : qpn;
    }
};

struct Rtu {
    CommId local_id{};
    CommId remote_id{};
};

struct Dreq {
    CommId local_id{};
    CommId remote_id{};
    Qpn remote_qpn;
};

struct Drep {
    CommId local_id{};
    CommId remote_id{};
};

struct SidrReq {
    CommId local_id{};
    std::uint16_t pkey = default_pkey;
    std::uint64_t service_id = 0;
    Data<216> private_data{};
};

struct SidrRep {
    CommId remote_id{};
    SidrStatus status = SidrStatus::valid;
    Qpn qpn;
    std::uint64_t service_id = 0;
    std::uint32_t qkey = 0;
    Ece ece;
    Data<136> private_data{};
};

// In the order of their attribute IDs.
using Message = std::variant<Req, Mra, Rej, Rep, Rtu, Dreq, Drep, SidrReq, SidrRep>;

// A management datagram. An answer has the transaction ID of what it answers.
struct Mad {
    std::uint64_t transaction = 0;
    Message message;
};

}  // namespace urxe::cm
