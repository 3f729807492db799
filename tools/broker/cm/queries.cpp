// The answers to QUERY_ROUTE and QUERY.
#include "tools/broker/cm/endpoint.h"

#include <endian.h>
#include <infiniband/sa.h>

namespace urxe::cm {
namespace {

// With no index, librdmacm finds the device by its GUID, whether or not there is RDMA netlink.
constexpr std::uint32_t no_device_index = ~0U;
constexpr std::uint8_t exactly = 2;  // a selector in a path record

// A sockaddr_ib, whose header is librdmacm's.
struct GidAddress {
    sa_family_t family = AF_IB;
    std::uint16_t pkey = default_pkey;
    std::uint32_t flow = 0;
    Gid gid;
    std::array<std::uint64_t, 3> service_and_scope{};
};

// The ACK timeout is twice the packet lifetime.
std::uint8_t packet_lifetime(const Endpoint& endpoint) {
    return std::max<std::uint8_t>(endpoint.ack_timeout, 1) - 1;
}

template <class Response>
Response describe_device(const Endpoint& endpoint, std::uint64_t guid) {
    Response response{};
    response.ibdev_index = no_device_index;
    if (endpoint.is_on_device()) {
        response.node_guid = htobe64(guid);
        response.port_num = port_number;
    }
    return response;
}

rdma_ucm_query_addr_resp describe_pair(const Endpoint& endpoint, std::uint64_t guid, Bytes source,
                                       Bytes destination) {
    auto response = describe_device<rdma_ucm_query_addr_resp>(endpoint, guid);
    response.pkey = default_pkey;
    response.src_size = static_cast<std::uint16_t>(source.size());
    response.dst_size = static_cast<std::uint16_t>(destination.size());
    response.src_addr = from_bytes<__kernel_sockaddr_storage>(source);
    response.dst_addr = from_bytes<__kernel_sockaddr_storage>(destination);
    return response;
}

}  // namespace

rdma_ucm_query_route_resp describe_route(const Endpoint& endpoint, std::uint64_t guid) {
    auto response = describe_device<rdma_ucm_query_route_resp>(endpoint, guid);
    response.src_addr = endpoint.local.to_sockaddr();
    response.dst_addr = endpoint.remote.to_sockaddr();

    ib_user_path_rec& record = response.ib_route[0];
    std::ranges::copy(endpoint.path.source.raw, std::begin(record.sgid));
    std::ranges::copy(endpoint.path.destination.raw, std::begin(record.dgid));
    record.pkey = default_pkey;
    if (endpoint.mtu != 0) {
        response.num_paths = 1;
        record.flow_label = htonl(endpoint.path.flow_label);
        record.hop_limit = endpoint.path.hop_limit;
        record.traffic_class = endpoint.path.traffic_class;
        record.reversible = record.numb_path = 1;
        record.mtu_selector = record.rate_selector = record.packet_life_time_selector = exactly;
        record.mtu = endpoint.mtu;
        record.packet_life_time = packet_lifetime(endpoint);
    }
    return response;
}

rdma_ucm_query_addr_resp describe_addresses(const Endpoint& endpoint, std::uint64_t guid) {
    const sockaddr_in6 source = endpoint.local.to_sockaddr();
    const sockaddr_in6 destination = endpoint.remote.to_sockaddr();
    return describe_pair(endpoint, guid, bytes_of(source).first(endpoint.local.sockaddr_size()),
                         bytes_of(destination).first(endpoint.remote.sockaddr_size()));
}

rdma_ucm_query_addr_resp describe_gids(const Endpoint& endpoint, std::uint64_t guid) {
    return describe_pair(endpoint, guid, bytes_of(GidAddress{.gid = endpoint.path.source}),
                         bytes_of(GidAddress{.gid = endpoint.path.destination}));
}

PathResponse describe_path(const Endpoint& endpoint) {
    if (endpoint.mtu == 0) {
        return {};
    }
    const Route& path = endpoint.path;
    const ibv_path_record record{
        .dgid = from_bytes<ibv_gid>(bytes_of(path.destination)),
        .sgid = from_bytes<ibv_gid>(bytes_of(path.source)),
        .flowlabel_hoplimit = htonl(path.flow_label << 8 | path.hop_limit),
        .tclass = path.traffic_class,
        .reversible_numpath = IBV_PATH_RECORD_REVERSIBLE | 1,
        .pkey = default_pkey,
        .mtu = static_cast<std::uint8_t>(exactly << 6 | endpoint.mtu),
        .packetlifetime = static_cast<std::uint8_t>(exactly << 6 | packet_lifetime(endpoint))};
    const ibv_path_data data{.flags = IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL,
                             .path = record};
    return {.count = 1, .path = from_bytes<ib_path_rec_data>(bytes_of(data))};
}

}  // namespace urxe::cm
