// What the device and its port say about themselves.
#include "rxe/limits.h"
#include "verbs_provider/verbs/binding.h"
#include "verbs_provider/verbs/boundary.h"
#include "verbs_provider/verbs/device_memory.h"
#include "verbs_provider/verbs/ops.h"

#include <endian.h>

#include <bit>
#include <cstring>
#include <limits>

namespace urxe::provider {
namespace {

constexpr std::uint32_t software_vendor = 0xffffff;  // as the kernel's Soft-RoCE has it

// The values are ABI, though older headers have no names for them.
constexpr std::uint64_t device_flush_global = 1ULL << 38;
constexpr std::uint64_t device_atomic_write = 1ULL << 40;
constexpr std::uint32_t odp_flush = 1U << 6;
constexpr std::uint32_t odp_atomic_write = 1U << 7;

constexpr unsigned capabilities =
    IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_UD_AV_PORT_ENFORCE |
    IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID |
    IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_XRC |
    IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_MEM_WINDOW_TYPE_2B;

// The nominal speed, by which middleware ranks devices: four lanes of 25 Gb/s.
constexpr std::uint8_t width_4x = 2;
constexpr std::uint8_t speed_edr = 32;
constexpr std::uint64_t speed_in_100_mbps = 1000;

constexpr int most(Kind kind) {
    return static_cast<int>(info(kind).limit);
}

ibv_device_attr basic_attributes(std::uint64_t guid) {
    return {
        .fw_ver = "0.0.0",
        .node_guid = htobe64(guid),
        .sys_image_guid = htobe64(guid),
        .max_mr_size = std::numeric_limits<std::uint64_t>::max(),
        .page_size_cap = (2ULL << limits::max_page_shift) - (1ULL << limits::min_page_shift),
        .vendor_id = software_vendor,
        .max_qp = most(Kind::qp),
        .max_qp_wr = limits::max_wr,
        .device_cap_flags = capabilities,
        .max_sge = limits::max_sge,
        .max_sge_rd = limits::max_sge,
        .max_cq = most(Kind::cq),
        .max_cqe = limits::max_cqe,
        .max_mr = most(Kind::mr),
        .max_pd = most(Kind::pd),
        .max_qp_rd_atom = limits::max_rd_atomic,
        .max_res_rd_atom = limits::max_rd_atomic * most(Kind::qp),
        .max_qp_init_rd_atom = limits::max_rd_atomic,
        .atomic_cap = IBV_ATOMIC_HCA,
        .max_mw = most(Kind::mw),
        .max_mcast_grp = most(Kind::mc_grp),
        .max_mcast_qp_attach = limits::max_qps_in_group,
        .max_total_mcast_qp_attach = most(Kind::mc_elem),
        .max_ah = most(Kind::ah),
        .max_fmr = most(Kind::fmr),
        .max_map_per_fmr = limits::max_maps_per_fmr,
        .max_srq = most(Kind::srq),
        .max_srq_wr = limits::max_wr,
        .max_srq_sge = limits::max_sge,
        .max_pkeys = 1,
        .local_ca_ack_delay = 15,
        .phys_port_cnt = 1,
    };
}

ibv_device_attr_ex extended_attributes(std::uint64_t guid) {
    constexpr std::uint32_t odp_ud =
        IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV;
    constexpr std::uint32_t odp_uc = odp_ud | IBV_ODP_SUPPORT_WRITE;
    constexpr std::uint32_t odp_rc =
        odp_uc | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC | odp_flush | odp_atomic_write;
    constexpr std::uint64_t clock_khz = 1'000'000;  // timestamps count nanoseconds
    return {
        .orig_attr = basic_attributes(guid),
        .odp_caps = {IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT, {odp_rc, odp_uc, odp_ud}},
        .completion_timestamp_mask = std::numeric_limits<std::int64_t>::max(),
        .hca_core_clock = clock_khz,
        .device_cap_flags_ex = capabilities | device_flush_global | device_atomic_write,
        .max_dm_size = device_memory_size,
        .xrc_odp_caps = odp_rc & ~IBV_ODP_SUPPORT_RECV,
        .phys_port_cnt_ex = 1,
    };
}

// `size` is that of the structure in the program's own release.
Status query_device(Binding& binding, const ibv_query_device_ex_input* input,
                    ibv_device_attr_ex& result, std::size_t size) {
    if (input != nullptr) {
        URXE_TRY(check_mask("comp_mask", input->comp_mask, 0));
    }
    if (size < sizeof(ibv_device_attr)) {
        return fail(EINVAL, "{} bytes are too few for the attributes", size);
    }
    const ibv_device_attr_ex attributes = extended_attributes(binding.engine().info().guid);
    std::memset(&result, 0, size);
    std::memcpy(&result, &attributes, std::min(size, sizeof attributes));
    return {};
}

Status check_port(std::uint32_t number) {
    if (number != port_number) {
        return fail(EINVAL, "there is no port {}: the only one is port {}", number, port_number);
    }
    return {};
}

Status query_port(Binding& binding, std::uint8_t number, ibv_port_attr& result) {
    constexpr std::uint8_t physically_disabled = 3;
    constexpr std::uint8_t physically_up = 5;

    URXE_TRY(check_port(number));
    const Engine::Guard guard(binding.engine());
    const Device& device = guard.device();
    const bool active = device.port().active && device.check_present();
    // Field by field: the structure may be an older release's, and shorter.
    result.state = active ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
    result.phys_state = active ? physically_up : physically_disabled;
    result.max_mtu = IBV_MTU_4096;
    result.active_mtu = static_cast<ibv_mtu>(std::countr_zero(device.port().mtu / 128));
    result.gid_tbl_len = gid_table_length;
    result.pkey_tbl_len = 1;
    result.port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_IP_BASED_GIDS;
    result.max_msg_sz = limits::max_message;
    result.bad_pkey_cntr = static_cast<std::uint32_t>(device.count(Counter::drop_bad_pkey));
    result.qkey_viol_cntr = static_cast<std::uint32_t>(device.count(Counter::drop_bad_qkey));
    result.max_vl_num = 1;
    result.active_width = width_4x;
    result.active_speed = speed_edr;
    result.link_layer = IBV_LINK_LAYER_ETHERNET;
    result.flags = IBV_QPF_GRH_REQUIRED;
    return {};
}

Status query_port_speed(Binding& /*binding*/, std::uint32_t number, std::uint64_t& speed) {
    URXE_TRY(check_port(number));
    speed = speed_in_100_mbps;
    return {};
}

// As on hardware, the clock's whole count is in tv_nsec.
Status query_rt_values(Binding& /*binding*/, ibv_values_ex& values) {
    URXE_TRY(check_mask("comp_mask", values.comp_mask, IBV_VALUES_MASK_RAW_CLOCK));
    if (values.comp_mask != 0) {
        values.raw_clock = {.tv_sec = 0, .tv_nsec = Engine::now().time_since_epoch().count()};
    }
    return {};
}

}  // namespace

void add_query_verbs(abi::OpTable& ops) {
    add_verb<"ibv_query_device_ex", query_device>(ops);
    add_verb<"ibv_query_port", query_port>(ops);
    add_verb<"ibv_query_port_speed", query_port_speed>(ops);
    add_verb<"ibv_query_rt_values", query_rt_values>(ops);
}

}  // namespace urxe::provider
