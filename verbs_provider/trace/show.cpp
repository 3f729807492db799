#include "verbs_provider/trace/show.h"

#include "rxe/gid.h"
#include "rxe/limits.h"
#include "rxe/queue/send_wqe.h"
#include "rxe/verbs.h"
#include "verbs_provider/trace/format.h"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <utility>

namespace urxe::provider::trace {
namespace {

std::string flag_names(std::initializer_list<const char*> names, std::uint64_t flags) {
    std::string text;
    for (std::uint64_t bit = 1; const char* name : names) {
        text += (flags & bit) != 0 ? fmt::format("|{}", name) : "";
        flags &= ~std::exchange(bit, bit << 1);
    }
    text += flags != 0 ? fmt::format("|{:#x}", flags) : "";
    return text.empty() ? "0" : text.substr(1);
}

// "IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND" becomes "LOCAL_WRITE|MW_BIND".
std::string shortened(std::string names, std::string_view prefix) {
    std::erase(names, ' ');
    for (auto at = names.find(prefix); at != std::string::npos; at = names.find(prefix, at)) {
        names.erase(at, prefix.size());
    }
    return names;
}

std::string opcode_name(ibv_wc_opcode opcode) {
    constexpr std::array sends = {"SEND",      "RDMA_WRITE",  "RDMA_READ", "COMP_SWAP",
                                  "FETCH_ADD", "BIND_MW",     "LOCAL_INV", "TSO",
                                  "FLUSH",     "ATOMIC_WRITE"};
    if (opcode < sends.size()) {
        return sends.at(opcode);
    }
    if (opcode == wc_register) {
        return "REG_MR";
    }
    return opcode == IBV_WC_RECV ? "RECV" : "RECV_RDMA_WITH_IMM";
}

// A count that the verb refuses says nothing about how much can be read.
Field sges_field(const ibv_sge* first, int count) {
    if (count < 0 || std::cmp_greater(count, limits::max_sge) || (first == nullptr && count > 0)) {
        return field("num_sge", count);
    }
    return field("sg_list", std::span(first, count));
}

Fields operands_of(const ibv_send_wr& wr) {
    switch (wr.opcode) {
        case IBV_WR_RDMA_WRITE:
        case IBV_WR_RDMA_WRITE_WITH_IMM:
        case IBV_WR_RDMA_READ:
            return {URXE_FIELD(wr.wr.rdma, remote_addr), URXE_FIELD(wr.wr.rdma, rkey)};
        case IBV_WR_ATOMIC_CMP_AND_SWP:
        case IBV_WR_ATOMIC_FETCH_AND_ADD:
            return {URXE_FIELD(wr.wr.atomic, remote_addr), URXE_FIELD(wr.wr.atomic, rkey),
                    URXE_FIELD(wr.wr.atomic, compare_add), URXE_FIELD(wr.wr.atomic, swap)};
        case IBV_WR_LOCAL_INV:
        case IBV_WR_SEND_WITH_INV: return {URXE_FIELD(wr, invalidate_rkey)};
        case IBV_WR_BIND_MW:
            return {URXE_FIELD(wr.bind_mw, mw), URXE_FIELD(wr.bind_mw, rkey),
                    URXE_FIELD(wr.bind_mw, bind_info)};
        default: return {};
    }
}

// What ibv_qp_init_attr and its extended form share, less what the type of QP ignores.
Fields qp_fields(const auto& attributes) {
    Fields fields = {field("qp_type", urxe::name_of(attributes.qp_type))};
    if (attributes.qp_type == IBV_QPT_XRC_RECV) {
        return fields;
    }
    fields.push_back(URXE_FIELD(attributes, send_cq));
    if (attributes.qp_type != IBV_QPT_XRC_SEND) {
        fields.insert(fields.end(), {URXE_FIELD(attributes, recv_cq), URXE_FIELD(attributes, srq)});
    }
    fields.insert(fields.end(), {URXE_FIELD(attributes, cap), URXE_FIELD(attributes, sq_sig_all)});
    return fields;
}

}  // namespace

// A field that the mask leaves out may hold anything, so it is not even read.
#define URXE_FIELD_IF(bit, structure, member)            \
    if ((mask & (bit)) != 0) {                           \
        fields.push_back(URXE_FIELD(structure, member)); \
    }

std::string braced(const Fields& fields) {
    return fmt::format("{{{}}}", joined(fields));
}

std::string show_address(const void* address) {
    return address != nullptr ? fmt::format("{}", address) : "NULL";
}

std::string show_number(std::string_view name, std::uint64_t number, bool is_signed) {
    const auto low = static_cast<std::uint32_t>(number);
    if (name == "access" || name.ends_with("access_flags")) {
        return shortened(access_names(low), "IBV_ACCESS_");
    }
    if (name == "attr_mask") {
        return shortened(qp_attribute_names(low), "IBV_QP_");
    }
    if (name == "send_flags" || name == "wr_flags") {
        return flag_names({"FENCE", "SIGNALED", "SOLICITED", "INLINE", "IP_CSUM"}, low);
    }
    if (name.ends_with("qp_state")) {
        return std::string(low <= IBV_QPS_ERR ? urxe::name_of(static_cast<ibv_qp_state>(low))
                                              : "?");
    }
    if (name.ends_with("_mtu") && number >= IBV_MTU_256 && number <= IBV_MTU_4096) {
        return std::to_string(mtu_bytes(low));
    }
    if (name == "imm_data") {
        return fmt::format("{:#x}", ntohl(low));
    }
    const auto ends_name = [&](const char* end) { return name.ends_with(end); };
    if (std::ranges::any_of(std::array{"key", "addr", "iova", "wr_id", "qp_num", "qpn", "src_qp",
                                       "psn", "flags", "mask", "srqn"},
                            ends_name)) {
        return fmt::format("{:#x}", is_signed ? low : number);
    }
    return is_signed ? std::to_string(static_cast<std::int64_t>(number)) : std::to_string(number);
}

std::string show(const ibv_context& context) {
    return context.device->name;
}

std::string show(const ibv_qp& qp) {
    return fmt::format("{:#x}", qp.qp_num);
}

std::string show(const ibv_qp_ex& qp) {
    return show(qp.qp_base);
}

std::string show(const ibv_pd& pd) {
    return fmt::format("pd#{}", pd.handle);
}

std::string show(const ibv_cq& cq) {
    return fmt::format("cq#{}", cq.handle);
}

std::string show(const ibv_cq_ex& cq) {
    return fmt::format("cq#{}", cq.handle);
}

std::string show(const ibv_srq& srq) {
    return fmt::format("srq#{}", srq.handle);
}

std::string show(const ibv_mr& mr) {
    return fmt::format("mr#{} {}", mr.handle, braced({URXE_FIELD(mr, lkey), URXE_FIELD(mr, rkey)}));
}

std::string show(const ibv_mw& mw) {
    return fmt::format("mw#{} {}", mw.handle, braced({URXE_FIELD(mw, rkey)}));
}

std::string show(const ibv_ah& ah) {
    return fmt::format("ah#{}", ah.handle);
}

std::string show(const ibv_dm& dm) {
    return show_address(&dm);
}

std::string show(const ibv_comp_channel& channel) {
    return std::to_string(channel.fd);
}

std::string show(const ibv_gid& gid) {
    return Gid::from_ipv6(gid.raw).to_string();
}

std::string show(const ibv_ah_attr& attributes) {
    if (attributes.is_global == 0) {
        return braced({URXE_FIELD(attributes, is_global), URXE_FIELD(attributes, dlid)});
    }
    return braced({URXE_FIELD(attributes.grh, dgid), URXE_FIELD(attributes.grh, sgid_index),
                   URXE_FIELD(attributes.grh, hop_limit), URXE_FIELD(attributes.grh, traffic_class),
                   URXE_FIELD(attributes, port_num)});
}

std::string show(const ibv_qp_cap& capabilities) {
    return braced({URXE_FIELD(capabilities, max_send_wr), URXE_FIELD(capabilities, max_recv_wr),
                   URXE_FIELD(capabilities, max_send_sge), URXE_FIELD(capabilities, max_recv_sge),
                   URXE_FIELD(capabilities, max_inline_data)});
}

std::string show(const ibv_qp_attr& attributes) {
    return show(attributes, IBV_QP_STATE | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_SQ_PSN);
}

std::string show(const ibv_qp_attr& attributes, int mask) {
    Fields fields;
    URXE_FIELD_IF(IBV_QP_STATE, attributes, qp_state)
    URXE_FIELD_IF(IBV_QP_CUR_STATE, attributes, cur_qp_state)
    URXE_FIELD_IF(IBV_QP_EN_SQD_ASYNC_NOTIFY, attributes, en_sqd_async_notify)
    URXE_FIELD_IF(IBV_QP_ACCESS_FLAGS, attributes, qp_access_flags)
    URXE_FIELD_IF(IBV_QP_PKEY_INDEX, attributes, pkey_index)
    URXE_FIELD_IF(IBV_QP_PORT, attributes, port_num)
    URXE_FIELD_IF(IBV_QP_QKEY, attributes, qkey)
    URXE_FIELD_IF(IBV_QP_DEST_QPN, attributes, dest_qp_num)
    URXE_FIELD_IF(IBV_QP_AV, attributes, ah_attr)
    URXE_FIELD_IF(IBV_QP_PATH_MTU, attributes, path_mtu)
    URXE_FIELD_IF(IBV_QP_RQ_PSN, attributes, rq_psn)
    URXE_FIELD_IF(IBV_QP_SQ_PSN, attributes, sq_psn)
    URXE_FIELD_IF(IBV_QP_TIMEOUT, attributes, timeout)
    URXE_FIELD_IF(IBV_QP_RETRY_CNT, attributes, retry_cnt)
    URXE_FIELD_IF(IBV_QP_RNR_RETRY, attributes, rnr_retry)
    URXE_FIELD_IF(IBV_QP_MIN_RNR_TIMER, attributes, min_rnr_timer)
    URXE_FIELD_IF(IBV_QP_MAX_QP_RD_ATOMIC, attributes, max_rd_atomic)
    URXE_FIELD_IF(IBV_QP_MAX_DEST_RD_ATOMIC, attributes, max_dest_rd_atomic)
    URXE_FIELD_IF(IBV_QP_CAP, attributes, cap)
    return braced(fields);
}

std::string show(const ibv_qp_init_attr& attributes) {
    return braced(qp_fields(attributes));
}

std::string show(const ibv_qp_init_attr_ex& attributes) {
    const std::uint32_t mask = attributes.comp_mask;
    Fields fields = qp_fields(attributes);
    fields.push_back(URXE_FIELD(attributes, comp_mask));
    if (attributes.qp_type != IBV_QPT_XRC_RECV) {
        URXE_FIELD_IF(IBV_QP_INIT_ATTR_PD, attributes, pd)
    }
    URXE_FIELD_IF(IBV_QP_INIT_ATTR_XRCD, attributes, xrcd)
    URXE_FIELD_IF(IBV_QP_INIT_ATTR_CREATE_FLAGS, attributes, create_flags)
    URXE_FIELD_IF(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS, attributes, send_ops_flags)
    return braced(fields);
}

std::string show(const ibv_qp_open_attr& attributes) {
    return braced({URXE_FIELD(attributes, qp_num), URXE_FIELD(attributes, xrcd)});
}

std::string show(const ibv_cq_init_attr_ex& attributes) {
    const std::uint32_t mask = attributes.comp_mask;
    Fields fields = {URXE_FIELD(attributes, cqe), URXE_FIELD(attributes, channel),
                     URXE_FIELD(attributes, comp_vector), URXE_FIELD(attributes, wc_flags)};
    URXE_FIELD_IF(IBV_CQ_INIT_ATTR_MASK_FLAGS, attributes, flags)
    URXE_FIELD_IF(IBV_CQ_INIT_ATTR_MASK_PD, attributes, parent_domain)
    return braced(fields);
}

std::string show(const ibv_srq_attr& attributes) {
    return braced({URXE_FIELD(attributes, max_wr), URXE_FIELD(attributes, max_sge),
                   URXE_FIELD(attributes, srq_limit)});
}

std::string show(const ibv_srq_init_attr& attributes) {
    return braced({URXE_FIELD(attributes.attr, max_wr), URXE_FIELD(attributes.attr, max_sge)});
}

std::string show(const ibv_srq_init_attr_ex& attributes) {
    const std::uint32_t mask = attributes.comp_mask;
    Fields fields = {URXE_FIELD(attributes.attr, max_wr), URXE_FIELD(attributes.attr, max_sge)};
    URXE_FIELD_IF(IBV_SRQ_INIT_ATTR_TYPE, attributes, srq_type)
    URXE_FIELD_IF(IBV_SRQ_INIT_ATTR_PD, attributes, pd)
    URXE_FIELD_IF(IBV_SRQ_INIT_ATTR_XRCD, attributes, xrcd)
    URXE_FIELD_IF(IBV_SRQ_INIT_ATTR_CQ, attributes, cq)
    return braced(fields);
}

std::string show(const ibv_xrcd_init_attr& attributes) {
    return braced({URXE_FIELD(attributes, fd), URXE_FIELD(attributes, oflags)});
}

std::string show(const ibv_alloc_dm_attr& attributes) {
    return braced({URXE_FIELD(attributes, length), URXE_FIELD(attributes, log_align_req)});
}

std::string show(const ibv_parent_domain_init_attr& attributes) {
    return braced({URXE_FIELD(attributes, pd), URXE_FIELD(attributes, td)});
}

std::string show(const abi::MrInitAttributes& attributes) {
    using enum abi::MrInitAttributes::Field;
    const std::uint64_t mask = attributes.comp_mask;
    Fields fields = {URXE_FIELD(attributes, length), URXE_FIELD(attributes, access)};
    URXE_FIELD_IF(has_address, attributes, address)
    URXE_FIELD_IF(has_iova, attributes, iova)
    URXE_FIELD_IF(has_fd, attributes, fd)
    URXE_FIELD_IF(has_fd_offset, attributes, fd_offset)
    return braced(fields);
}

// A caller's structure may end after `orig_attr`.
std::string show(const ibv_device_attr_ex& attributes) {
    const ibv_device_attr& device = attributes.orig_attr;
    return braced({URXE_FIELD(device, max_qp), URXE_FIELD(device, max_qp_wr),
                   URXE_FIELD(device, max_sge), URXE_FIELD(device, max_cqe)});
}

std::string show(const ibv_port_attr& attributes) {
    return braced({field("state", attributes.state == IBV_PORT_ACTIVE ? "ACTIVE" : "DOWN"),
                   URXE_FIELD(attributes, active_mtu), URXE_FIELD(attributes, gid_tbl_len)});
}

std::string show(const ibv_mw_bind_info& info) {
    return braced({URXE_FIELD(info, mr), URXE_FIELD(info, addr), URXE_FIELD(info, length),
                   URXE_FIELD(info, mw_access_flags)});
}

std::string show(const ibv_mw_bind& bind) {
    return braced(
        {URXE_FIELD(bind, wr_id), URXE_FIELD(bind, send_flags), URXE_FIELD(bind, bind_info)});
}

std::string show(std::span<const ibv_sge> sges) {
    std::string list;
    for (const ibv_sge& sge : sges) {
        list += list.empty() ? "" : ", ";
        list += braced({URXE_FIELD(sge, addr), URXE_FIELD(sge, length), URXE_FIELD(sge, lkey)});
    }
    return "[" + list + "]";
}

std::string show(const ibv_send_wr& wr, ibv_qp_type type) {
    const WorkInfo& info = work_info(wr.opcode);
    Fields fields = {URXE_FIELD(wr, wr_id),
                     info.name.empty() ? URXE_FIELD(wr, opcode) : field("opcode", info.name),
                     URXE_FIELD(wr, send_flags)};
    if (info.work_class == WorkClass::message || info.work_class == WorkClass::rd_atomic) {
        fields.push_back(sges_field(wr.sg_list, wr.num_sge));
    }
    if (info.extension == Extension::immediate) {
        fields.push_back(URXE_FIELD(wr, imm_data));
    }
    Fields more;
    if (type != IBV_QPT_UD) {
        more = operands_of(wr);
    } else if (wr.opcode == IBV_WR_SEND || wr.opcode == IBV_WR_SEND_WITH_IMM) {
        more = {URXE_FIELD(wr.wr.ud, ah), URXE_FIELD(wr.wr.ud, remote_qpn),
                URXE_FIELD(wr.wr.ud, remote_qkey)};
    }
    if (type == IBV_QPT_XRC_SEND) {
        more.push_back(URXE_FIELD(wr.qp_type.xrc, remote_srqn));
    }
    fields.insert(fields.end(), more.begin(), more.end());
    return braced(fields);
}

std::string show(const ibv_recv_wr& wr) {
    return braced({URXE_FIELD(wr, wr_id), sges_field(wr.sg_list, wr.num_sge)});
}

Fields fields_of(const ibv_wc& wc) {
    const unsigned mask = wc.wc_flags;
    Fields fields = {URXE_FIELD(wc, qp_num), URXE_FIELD(wc, wr_id),
                     field("status", urxe::name_of(wc.status)),
                     field("opcode", opcode_name(wc.opcode)), URXE_FIELD(wc, byte_len)};
    URXE_FIELD_IF(IBV_WC_WITH_IMM, wc, imm_data)
    URXE_FIELD_IF(IBV_WC_WITH_INV, wc, invalidated_rkey)
    URXE_FIELD_IF(IBV_WC_GRH, wc, src_qp)
    return fields;
}

std::string_view name_of(ibv_event_type type) {
    constexpr std::array names = {"IBV_EVENT_CQ_ERR",
                                  "IBV_EVENT_QP_FATAL",
                                  "IBV_EVENT_QP_REQ_ERR",
                                  "IBV_EVENT_QP_ACCESS_ERR",
                                  "IBV_EVENT_COMM_EST",
                                  "IBV_EVENT_SQ_DRAINED",
                                  "IBV_EVENT_PATH_MIG",
                                  "IBV_EVENT_PATH_MIG_ERR",
                                  "IBV_EVENT_DEVICE_FATAL",
                                  "IBV_EVENT_PORT_ACTIVE",
                                  "IBV_EVENT_PORT_ERR",
                                  "IBV_EVENT_LID_CHANGE",
                                  "IBV_EVENT_PKEY_CHANGE",
                                  "IBV_EVENT_SM_CHANGE",
                                  "IBV_EVENT_SRQ_ERR",
                                  "IBV_EVENT_SRQ_LIMIT_REACHED",
                                  "IBV_EVENT_QP_LAST_WQE_REACHED",
                                  "IBV_EVENT_CLIENT_REREGISTER",
                                  "IBV_EVENT_GID_CHANGE"};
    return type < names.size() ? names.at(type) : "unknown";
}

#undef URXE_FIELD_IF

}  // namespace urxe::provider::trace
