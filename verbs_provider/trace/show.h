// How the arguments of verbs look in a trace.
#pragma once

#include "rxe/foreign_enum.h"
#include "verbs_provider/abi/structures.h"
#include "verbs_provider/trace/call.h"

#include <infiniband/verbs.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

namespace urxe::provider::trace {

// A handle has the name by which its maker's result showed it, such as "cq#2". A QP's is its
// number.
std::string show(const ibv_context& context);
std::string show(const ibv_qp& qp);
std::string show(const ibv_qp_ex& qp);
std::string show(const ibv_pd& pd);
std::string show(const ibv_cq& cq);
std::string show(const ibv_cq_ex& cq);
std::string show(const ibv_srq& srq);
std::string show(const ibv_mr& mr);
std::string show(const ibv_mw& mw);
std::string show(const ibv_ah& ah);
std::string show(const ibv_dm& dm);
std::string show(const ibv_comp_channel& channel);

std::string show(const ibv_gid& gid);
std::string show(const ibv_ah_attr& attributes);
std::string show(const ibv_qp_cap& capabilities);
std::string show(const ibv_qp_attr& attributes);
std::string show(const ibv_qp_attr& attributes, int mask);
std::string show(const ibv_qp_init_attr& attributes);
std::string show(const ibv_qp_init_attr_ex& attributes);
std::string show(const ibv_qp_open_attr& attributes);
std::string show(const ibv_cq_init_attr_ex& attributes);
std::string show(const ibv_srq_attr& attributes);
std::string show(const ibv_srq_init_attr& attributes);
std::string show(const ibv_srq_init_attr_ex& attributes);
std::string show(const ibv_xrcd_init_attr& attributes);
std::string show(const ibv_alloc_dm_attr& attributes);
std::string show(const ibv_parent_domain_init_attr& attributes);
std::string show(const abi::MrInitAttributes& attributes);
std::string show(const ibv_device_attr_ex& attributes);
std::string show(const ibv_port_attr& attributes);
std::string show(const ibv_mw_bind_info& info);
std::string show(const ibv_mw_bind& bind);
std::string show(std::span<const ibv_sge> sges);
std::string show(const ibv_send_wr& wr, ibv_qp_type type);
std::string show(const ibv_recv_wr& wr);

Fields fields_of(const ibv_wc& wc);
std::string_view name_of(ibv_event_type type);

// "{a=1, b=2}".
std::string braced(const Fields& fields);

// The name decides: keys and addresses are hexadecimal, and flags are spelled out.
std::string show_number(std::string_view name, std::uint64_t number, bool is_signed);
std::string show_address(const void* address);

// What a pointer leads to is shown if there is a way to.
template <class T>
Field field(std::string_view name, const T& value) {
    if constexpr (std::constructible_from<std::string, T>) {
        return {name, std::string(value)};
    } else if constexpr (std::is_pointer_v<T>) {
        if constexpr (requires { show(*value); }) {
            return {name, value != nullptr ? show(*value) : "NULL"};
        } else {
            return {name, show_address(value)};
        }
    } else if constexpr (std::is_enum_v<T>) {
        return {name, show_number(name, number_in(value), false)};
    } else if constexpr (std::is_integral_v<T>) {
        return {name, show_number(name, static_cast<std::uint64_t>(value), std::is_signed_v<T>)};
    } else {
        return {name, show(value)};
    }
}

}  // namespace urxe::provider::trace

// A member of a structure, by its own name.
#define URXE_FIELD(structure, member) field(#member, (structure).member)
