#include "rxe/cm/codec.h"

#include "rxe/cm/fields.h"

namespace urxe::cm {
namespace {

// The common MAD header (IBA 13.4.2).
constexpr std::size_t header_size = 24;
constexpr Field kind_field{0, 0, 32};
constexpr Field transaction_field{8, 0, 64};
constexpr Field attribute_field{16, 0, 16};
constexpr Field modifier_field{20, 0, 32};

// Base version 1, the CM class in its version 2, and the method Send.
constexpr std::uint32_t cm_send = 0x01'07'02'03;
constexpr std::size_t first_attribute = 0x10;

void layout(const auto& io, Req& req) {
    io({0, 0, 32}, req.local_id);
    io({5, 0, 24}, req.ece.vendor);
    io({8, 0, 64}, req.service_id);
    io({16, 0, 64}, req.ca_guid);
    io({32, 0, 24}, req.qpn);
    io({35, 0, 8}, req.responder_resources);
    io({39, 0, 8}, req.initiator_depth);
    io({43, 0, 5}, req.remote_response_timeout);
    io({43, 5, 2}, req.transport);
    io({43, 7, 1}, req.flow_control);
    io({44, 0, 24}, req.starting_psn);
    io({47, 0, 5}, req.local_response_timeout);
    io({47, 5, 3}, req.retry_count);
    io({48, 0, 16}, req.pkey);
    io({50, 0, 4}, req.mtu);
    io({50, 5, 3}, req.rnr_retry_count);
    io({51, 0, 4}, req.max_retries);
    io({51, 4, 1}, req.srq);
    io({51, 5, 3, 2}, req.transport);
    io({52, 0, 32}, req.lids);
    io.copy(56, req.path.source.raw);
    io.copy(72, req.path.destination.raw);
    io({88, 0, 20}, req.path.flow_label);
    io({92, 0, 8}, req.path.traffic_class);
    io({93, 0, 8}, req.path.hop_limit);
    io({95, 0, 5}, req.ack_timeout);
    io.copy(140, req.private_data);
}

void layout_ids(const auto& io, auto& message) {
    io({0, 0, 32}, message.local_id);
    io({4, 0, 32}, message.remote_id);
}

void layout(const auto& io, Mra& mra) {
    layout_ids(io, mra);
    io({8, 0, 2}, mra.subject);
    io({9, 0, 5}, mra.service_timeout);
}

void layout(const auto& io, Rej& rej) {
    layout_ids(io, rej);
    io({8, 0, 2}, rej.subject);
    io({9, 0, 7}, rej.info_length);
    io({10, 0, 16}, rej.reason);
    io({12, 0, 64}, rej.info);
    io.copy(84, rej.private_data);
}

void layout(const auto& io, Rep& rep) {
    layout_ids(io, rep);
    io({12, 0, 24}, rep.qpn);
    io({16, 0, 24}, rep.xrc_qpn);
    io({20, 0, 24}, rep.starting_psn);
    io({23, 0, 8}, rep.ece.vendor);
    io({19, 0, 8, 8}, rep.ece.vendor);
    io({15, 0, 8, 16}, rep.ece.vendor);
    io({24, 0, 8}, rep.responder_resources);
    io({25, 0, 8}, rep.initiator_depth);
    io({26, 0, 5}, rep.target_ack_delay);
    io({26, 7, 1}, rep.flow_control);
    io({27, 0, 3}, rep.rnr_retry_count);
    io({27, 3, 1}, rep.srq);
    io({28, 0, 64}, rep.ca_guid);
    io.copy(36, rep.private_data);
}

void layout(const auto& io, Rtu& rtu) {
    layout_ids(io, rtu);
}

void layout(const auto& io, Dreq& dreq) {
    layout_ids(io, dreq);
    io({8, 0, 24}, dreq.remote_qpn);
}

void layout(const auto& io, Drep& drep) {
    layout_ids(io, drep);
}

void layout(const auto& io, SidrReq& req) {
    io({0, 0, 32}, req.local_id);
    io({4, 0, 16}, req.pkey);
    io({8, 0, 64}, req.service_id);
    io.copy(16, req.private_data);
}

void layout(const auto& io, SidrRep& rep) {
    io({0, 0, 32}, rep.remote_id);
    io({4, 0, 8}, rep.status);
    io({8, 0, 24}, rep.qpn);
    io({11, 0, 8}, rep.ece.vendor);
    io({6, 0, 16, 8}, rep.ece.vendor);
    io({12, 0, 64}, rep.service_id);
    io({20, 0, 32}, rep.qkey);
    io.copy(96, rep.private_data);
}

template <class Io>
void transfer(auto bytes, Mad& mad) {
    const Io header(bytes);
    header(transaction_field, mad.transaction);
    std::visit(
        [&](auto& message) {
            layout(Io(bytes.subspan(header_size)), message);
            if constexpr (requires { message.ece; }) {
                header(modifier_field, message.ece.options);
            }
        },
        mad.message);
}

template <std::size_t Index = 0>
std::optional<Message> blank_message(std::size_t attribute) {
    if constexpr (Index == std::variant_size_v<Message>) {
        return std::nullopt;
    } else {
        return attribute == first_attribute + Index ? Message(std::in_place_index<Index>)
                                                    : blank_message<Index + 1>(attribute);
    }
}

}  // namespace

MadBytes encode(const Mad& mad) {
    MadBytes bytes{};
    const Writer header(bytes);
    header(kind_field, cm_send);
    header(attribute_field, first_attribute + mad.message.index());
    Mad fields = mad;
    transfer<Writer>(MutableBytes(bytes), fields);
    return bytes;
}

std::optional<Mad> decode(Bytes bytes) {
    if (bytes.size() != sizeof(MadBytes)) {
        return std::nullopt;
    }
    const Reader header(bytes);
    std::uint32_t kind = 0;
    std::uint16_t attribute = 0;
    header(kind_field, kind);
    header(attribute_field, attribute);
    const auto message = blank_message(attribute);
    if (kind != cm_send || !message) {
        return std::nullopt;
    }
    Mad mad{.message = *message};
    transfer<Reader>(bytes, mad);
    return mad;
}

}  // namespace urxe::cm
