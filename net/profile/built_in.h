// The profiles that have a name. docs/profiles.md says where their figures come from.
#pragma once

#include <array>
#include <string_view>

namespace urxe {

struct BuiltInProfile {
    std::string_view name;
    std::string_view limits;  // those in which the NIC has less than urxe
};

inline constexpr auto built_in_profiles = std::to_array<BuiltInProfile>({
    {"connectx",
     "max_qp=131072 max_qp_wr=32768 device_cap_flags=0x1321c06 max_sge=30 max_sge_rd=30 "
     "max_qp_rd_atom=16 max_res_rd_atom=2097152 max_qp_init_rd_atom=16 max_fmr=0 "
     "max_srq_wr=32767 max_srq_sge=31 device_cap_flags_ex=0 max_dm_size=131072 "
     "max_msg_sz=0x40000000 max_inline_data=828"},
    {"e810",
     "max_mr_size=0x200000000000 page_size_cap=0x40201000 max_qp=4092 max_qp_wr=8127 "
     "device_cap_flags=0x1221000 max_sge=6 max_sge_rd=6 max_cq=8189 max_cqe=1048574 "
     "max_pd=262141 max_qp_rd_atom=8 max_res_rd_atom=0 max_qp_init_rd_atom=8 atomic_cap=0 "
     "max_mw=0 max_mcast_grp=4096 max_mcast_qp_attach=8 max_total_mcast_qp_attach=32768 "
     "max_ah=131072 max_fmr=0 max_srq=0 general_odp_caps=0 completion_timestamp_mask=0 "
     "device_cap_flags_ex=0 max_dm_size=0 max_inline_data=101"},
    {"qedr",
     "max_mr_size=0x10000000000 max_qp=8568 max_qp_wr=32767 device_cap_flags=0x201080 max_sge=4 "
     "max_sge_rd=4 max_cq=17136 max_mr=131070 max_pd=65536 max_qp_rd_atom=32 max_res_rd_atom=0 "
     "max_qp_init_rd_atom=32 max_mw=0 max_fmr=0 general_odp_caps=0 completion_timestamp_mask=0 "
     "device_cap_flags_ex=0 max_dm_size=0 max_inline_data=256"},
    {"rxe",
     "max_qp=1048560 device_cap_flags=0x1223c46 max_cqe=32767 max_mr=524287 "
     "max_res_rd_atom=258048 max_mw=524287 max_mcast_qp_attach=56 "
     "max_total_mcast_qp_attach=458752 max_ah=32767 max_fmr=0 max_srq=917503 max_srq_sge=27 "
     "general_odp_caps=0 completion_timestamp_mask=0 max_dm_size=0 max_inline_data=512"},
});

}  // namespace urxe
