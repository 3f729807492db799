// libibverbs' `struct verbs_context_ops`, filled by name: its slots move from release to release.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>

namespace urxe::abi {

struct Op {
    std::string_view name;
    int since = 39;  // the first release of rdma-core that has it, of those that urxe knows
};

// In the structure's order. A release has just the operations that are not newer than it.
inline constexpr std::array all_ops = {
    Op{"advise_mr"},
    Op{"alloc_buf", 64},
    Op{"alloc_dm"},
    Op{"alloc_dmah", 59},
    Op{"alloc_mw"},
    Op{"alloc_null_mr"},
    Op{"alloc_parent_domain"},
    Op{"alloc_pd"},
    Op{"alloc_td"},
    Op{"async_event"},
    Op{"attach_counters_point_flow"},
    Op{"attach_mcast"},
    Op{"bind_mw"},
    Op{"close_xrcd"},
    Op{"cq_event"},
    Op{"create_ah"},
    Op{"create_comp_cntr", 65},
    Op{"create_counters"},
    Op{"create_cq"},
    Op{"create_cq_ex"},
    Op{"create_flow"},
    Op{"create_flow_action_esp"},
    Op{"create_qp"},
    Op{"create_qp_ex"},
    Op{"create_rwq_ind_table"},
    Op{"create_srq"},
    Op{"create_srq_ex"},
    Op{"create_wq"},
    Op{"dealloc_dmah", 59},
    Op{"dealloc_mw"},
    Op{"dealloc_pd"},
    Op{"dealloc_td"},
    Op{"dereg_mr"},
    Op{"destroy_ah"},
    Op{"destroy_comp_cntr", 65},
    Op{"destroy_counters"},
    Op{"destroy_cq"},
    Op{"destroy_flow"},
    Op{"destroy_flow_action"},
    Op{"destroy_qp"},
    Op{"destroy_rwq_ind_table"},
    Op{"destroy_srq"},
    Op{"destroy_wq"},
    Op{"detach_mcast"},
    Op{"dm_export_dmabuf_fd", 62},
    Op{"free_buf", 64},
    Op{"free_context"},
    Op{"free_dm"},
    Op{"get_srq_num"},
    Op{"import_dm"},
    Op{"import_mr"},
    Op{"import_pd"},
    Op{"inc_comp_cntr", 65},
    Op{"inc_err_comp_cntr", 65},
    Op{"modify_cq"},
    Op{"modify_flow_action_esp"},
    Op{"modify_qp"},
    Op{"modify_qp_rate_limit"},
    Op{"modify_srq"},
    Op{"modify_wq"},
    Op{"open_qp"},
    Op{"open_xrcd"},
    Op{"poll_cq"},
    Op{"post_recv"},
    Op{"post_send"},
    Op{"post_srq_ops"},
    Op{"post_srq_recv"},
    Op{"qp_attach_comp_cntr", 65},
    Op{"query_comp_cntr_caps", 65},
    Op{"query_device_ex"},
    Op{"query_ece"},
    Op{"query_port"},
    Op{"query_port_speed", 62},
    Op{"query_qp"},
    Op{"query_qp_data_in_order"},
    Op{"query_rt_values"},
    Op{"query_srq"},
    Op{"read_comp_cntr", 65},
    Op{"read_counters"},
    Op{"read_err_comp_cntr", 65},
    Op{"reg_dm_mr"},
    Op{"reg_dmabuf_mr"},
    Op{"reg_mr"},
    Op{"reg_mr_ex", 59},
    Op{"req_notify_cq"},
    Op{"rereg_mr"},
    Op{"resize_cq"},
    Op{"set_comp_cntr", 65},
    Op{"set_ece"},
    Op{"set_err_comp_cntr", 65},
    Op{"unimport_dm"},
    Op{"unimport_mr"},
    Op{"unimport_pd"},
};

class OpTable {
public:
    // A name that is not in `all_ops` does not compile.
    struct Name {
        consteval Name(const char* name)
            : index(std::ranges::find(all_ops, name, &Op::name) - all_ops.begin()) {
            static_cast<void>(all_ops.at(index));
        }
        std::size_t index;
    };
    using Slots = std::array<void*, all_ops.size()>;

    template <class Function>
    void set(Name name, Function* function) {
        functions_.at(name.index) = reinterpret_cast<void*>(function);
    }
    [[nodiscard]] void* get(Name name) const { return functions_.at(name.index); }

    // An empty slot keeps libibverbs' own operation.
    [[nodiscard]] Slots lay_out(int release) const {
        Slots slots{};
        std::size_t used = 0;
        for (std::size_t index = 0; index < all_ops.size(); ++index) {
            if (all_ops.at(index).since <= release) {
                slots.at(used++) = functions_.at(index);
            }
        }
        return slots;
    }

private:
    Slots functions_{};
};

}  // namespace urxe::abi
