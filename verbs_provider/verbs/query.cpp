// What the device and its port say about themselves.
#include "rxe/limits.h"
#include "verbs_provider/verbs/binding.h"
#include "verbs_provider/verbs/boundary.h"
#include "verbs_provider/verbs/ops.h"

#include <endian.h>

#include <bit>
#include <cstring>

namespace urxe::provider {
namespace {

constexpr std::uint32_t software_vendor = 0xffffff;  // as the kernel's Soft-RoCE has it

// The nominal speed, by which middleware ranks devices: four lanes of 25 Gb/s.
constexpr std::uint8_t width_4x = 2;
constexpr std::uint8_t speed_edr = 32;
constexpr std::uint64_t speed_in_100_mbps = 1000;

ibv_device_attr basic_attributes(std::uint64_t guid, const Profile& profile) {
    const auto most = [&](Cap cap) { return static_cast<int>(profile[cap]); };
    return {
        .fw_ver = "0.0.0",
        .node_guid = htobe64(guid),
        .sys_image_guid = htobe64(guid),
        .max_mr_size = profile[Cap::max_mr_size],
        .page_size_cap = profile[Cap::page_size_cap],
        .vendor_id = software_vendor,
        .max_qp = most(Cap::max_qp),
        .max_qp_wr = most(Cap::max_qp_wr),
        .device_cap_flags = profile.most(Cap::device_cap_flags),
        .max_sge = most(Cap::max_sge),
        .max_sge_rd = most(Cap::max_sge_rd),
        .max_cq = most(Cap::max_cq),
        .max_cqe = most(Cap::max_cqe),
        .max_mr = most(Cap::max_mr),
        .max_pd = most(Cap::max_pd),
        .max_qp_rd_atom = most(Cap::max_qp_rd_atom),
        .max_res_rd_atom = most(Cap::max_res_rd_atom),
        .max_qp_init_rd_atom = most(Cap::max_qp_init_rd_atom),
        .atomic_cap = static_cast<ibv_atomic_cap>(profile[Cap::atomic_cap]),
        .max_mw = most(Cap::max_mw),
        .max_mcast_grp = most(Cap::max_mcast_grp),
        .max_mcast_qp_attach = most(Cap::max_mcast_qp_attach),
        .max_total_mcast_qp_attach = most(Cap::max_total_mcast_qp_attach),
        .max_ah = most(Cap::max_ah),
        .max_fmr = most(Cap::max_fmr),
        .max_map_per_fmr = limits::max_maps_per_fmr,
        .max_srq = most(Cap::max_srq),
        .max_srq_wr = most(Cap::max_srq_wr),
        .max_srq_sge = most(Cap::max_srq_sge),
        .max_pkeys = 1,
        .local_ca_ack_delay = 15,
        .phys_port_cnt = 1,
    };
}

ibv_device_attr_ex extended_attributes(std::uint64_t guid, const Profile& profile) {
    constexpr std::uint64_t clock_khz = 1'000'000;  // timestamps count nanoseconds
    return {
        .orig_attr = basic_attributes(guid, profile),
        .odp_caps = {profile[Cap::general_odp_caps],
                     {profile.most(Cap::rc_odp_caps), profile.most(Cap::uc_odp_caps),
                      profile.most(Cap::ud_odp_caps)}},
        .completion_timestamp_mask = profile[Cap::completion_timestamp_mask],
        .hca_core_clock = profile[Cap::completion_timestamp_mask] != 0 ? clock_khz : 0,
        .device_cap_flags_ex = profile[Cap::device_cap_flags] | profile[Cap::device_cap_flags_ex],
        .max_dm_size = profile[Cap::max_dm_size],
        .xrc_odp_caps = profile.most(Cap::xrc_odp_caps),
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
    const ibv_device_attr_ex attributes =
        extended_attributes(binding.engine().info().guid, binding.profile());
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
    const bool active = device.port().active && device.is_present();
    // Field by field: the structure may be an older release's, and shorter.
    result.state = active ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
    result.phys_state = active ? physically_up : physically_disabled;
    result.max_mtu = static_cast<ibv_mtu>(mtu_code(device.profile().most(Cap::max_mtu)));
    result.active_mtu = static_cast<ibv_mtu>(std::countr_zero(device.port().mtu / 128));
    result.gid_tbl_len = gid_table_length;
    result.pkey_tbl_len = 1;
    result.port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_IP_BASED_GIDS;
    result.max_msg_sz = device.profile().most(Cap::max_msg_sz);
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
Status query_rt_values(Binding& binding, ibv_values_ex& values) {
    URXE_TRY(binding.profile().require(Cap::completion_timestamp_mask, "reading the clock"));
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
