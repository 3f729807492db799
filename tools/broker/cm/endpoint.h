// What an ID knows about its two ends, and how the ABI's queries present it.
#pragma once

#include "net/control/cm/abi.h"
#include "rxe/verbs.h"
#include "tools/broker/cm/adapter.h"

#include <optional>

namespace urxe::cm {

// 0.54 s, which Linux gives RoCE connections.
inline constexpr std::uint8_t default_ack_timeout = 17;

// What REQ and REP settle for the QP.
struct QpParameters {
    std::optional<Qpn> remote_qpn;  // once the peer has spoken
    Psn send_psn;
    Psn receive_psn;
    std::uint8_t responder_resources = 0;
    std::uint8_t initiator_depth = 0;
    std::uint8_t retry_count = 0;
    std::uint8_t rnr_retry_count = 0;
};

struct Endpoint {
    ibv_qp_type qp_type = IBV_QPT_RC;
    SocketAddress local;
    SocketAddress remote;
    Route path;            // its source is zero until the ID is bound to the device
    std::uint8_t mtu = 0;  // an ibv_mtu, or zero until the route is resolved
    std::uint8_t ack_timeout = default_ack_timeout;
    std::optional<QpParameters> negotiated;  // from the REQ on

    [[nodiscard]] bool is_on_device() const { return !path.source.is_zero(); }
};

Result<ib_uverbs_ah_attr> address_vector(const Port& port, const Route& path);
// What takes the ID's QP to `state`.
Result<ib_uverbs_qp_attr> qp_attributes(const Port& port, const Endpoint& endpoint,
                                        std::uint32_t state);

// A rdma_ucm_query_path_resp with room for RoCE's one path.
struct PathResponse {
    std::uint32_t count;
    std::uint32_t reserved;
    ib_path_rec_data path;
};

rdma_ucm_query_route_resp describe_route(const Endpoint& endpoint, std::uint64_t guid);
rdma_ucm_query_addr_resp describe_addresses(const Endpoint& endpoint, std::uint64_t guid);
rdma_ucm_query_addr_resp describe_gids(const Endpoint& endpoint, std::uint64_t guid);
PathResponse describe_path(const Endpoint& endpoint);

}  // namespace urxe::cm
