#include "rxe/qp_attributes.h"

#include "rxe/foreign_enum.h"
#include "rxe/limits.h"
#include "rxe/types.h"

#include <algorithm>
#include <array>

namespace urxe {
namespace {

// The attributes that each type of QP has at all.
constexpr unsigned of_all = IBV_QP_STATE | IBV_QP_CUR_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY |
                            IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_SQ_PSN;
constexpr unsigned of_connected = of_all | IBV_QP_ACCESS_FLAGS | IBV_QP_AV | IBV_QP_PATH_MTU |
                                  IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_PATH_MIG_STATE;
constexpr unsigned of_requester = IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
constexpr unsigned of_responder = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;

constexpr unsigned attributes_of(ibv_qp_type type) {
    switch (type) {
        case IBV_QPT_UD: return of_all | IBV_QP_QKEY;
        case IBV_QPT_UC: return of_connected;
        case IBV_QPT_XRC_SEND: return of_connected | IBV_QP_TIMEOUT | of_requester;
        case IBV_QPT_XRC_RECV: return of_connected | IBV_QP_TIMEOUT | of_responder;
        default: return of_connected | IBV_QP_TIMEOUT | of_requester | of_responder;
    }
}

// For each type, a row applies as far as the type has its attributes.
struct Transition {
    ibv_qp_state from;
    ibv_qp_state to;
    unsigned required;
    unsigned optional;
};

constexpr unsigned keys = IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY;
constexpr unsigned for_init = keys | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
constexpr unsigned for_rtr =
    IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | of_responder;
constexpr unsigned for_rts = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | of_requester;
constexpr unsigned in_rts = keys | IBV_QP_CUR_STATE | IBV_QP_MIN_RNR_TIMER | IBV_QP_PATH_MIG_STATE;
constexpr unsigned in_sqd =
    for_init | IBV_QP_AV | IBV_QP_TIMEOUT | of_requester | of_responder | IBV_QP_PATH_MIG_STATE;

constexpr std::array transitions = {
    Transition{IBV_QPS_RESET, IBV_QPS_INIT, for_init, 0},
    Transition{IBV_QPS_INIT, IBV_QPS_INIT, 0, for_init},
    Transition{IBV_QPS_INIT, IBV_QPS_RTR, for_rtr, keys | IBV_QP_PKEY_INDEX},
    Transition{IBV_QPS_RTR, IBV_QPS_RTS, for_rts, in_rts},
    Transition{IBV_QPS_RTS, IBV_QPS_RTS, 0, in_rts},
    Transition{IBV_QPS_RTS, IBV_QPS_SQD, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY},
    Transition{IBV_QPS_SQD, IBV_QPS_SQD, 0, in_sqd},
    Transition{IBV_QPS_SQD, IBV_QPS_RTS, 0, in_rts},
    Transition{IBV_QPS_SQE, IBV_QPS_RTS, 0, keys | IBV_QP_CUR_STATE},
};

std::optional<Transition> find_transition(ibv_qp_state from, ibv_qp_state to) {
    if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET)) {
        return Transition{from, to, 0, 0};
    }
    const auto* row = std::ranges::find_if(
        transitions, [&](const Transition& each) { return each.from == from && each.to == to; });
    return row == transitions.end() ? std::nullopt : std::optional(*row);
}

Status check_mask(ibv_qp_type type, ibv_qp_state from, ibv_qp_state to, unsigned mask) {
    const std::optional<Transition> transition = find_transition(from, to);
    if (!transition) {
        return fail(EINVAL, "a QP cannot go from {} to {}: the way up is RESET, INIT, RTR, RTS",
                    name_of(from), name_of(to));
    }
    if ((mask & IBV_QP_ALT_PATH) != 0) {
        return fail(EOPNOTSUPP, "IBV_QP_ALT_PATH: the device has no automatic path migration");
    }
    const unsigned required = transition->required & attributes_of(type);
    const unsigned allowed = (transition->optional & attributes_of(type)) | required | IBV_QP_STATE;
    if (const unsigned missing = required & ~mask; missing != 0) {
        return fail(EINVAL, "{} to {} of this {} QP lacks {}", name_of(from), name_of(to),
                    name_of(type), qp_attribute_names(missing));
    }
    if (const unsigned extra = mask & ~allowed; extra != 0) {
        return fail(EINVAL, "{} to {} of this {} QP does not take {}", name_of(from), name_of(to),
                    name_of(type), qp_attribute_names(extra));
    }
    return {};
}

Status check_values(const ibv_qp_attr& wanted, unsigned mask, const Port& port,
                    const Profile& profile) {
    struct Bound {
        unsigned attribute;
        std::string_view name;
        std::uint32_t value;
        std::uint32_t least;
        std::uint32_t most;
    };
    const auto has = [mask](unsigned attribute) { return (mask & attribute) != 0; };
    for (const Bound& bound : {
             Bound{IBV_QP_PORT, "port_num", wanted.port_num, port_number, port_number},
             Bound{IBV_QP_PKEY_INDEX, "pkey_index", wanted.pkey_index, 0, 0},
             Bound{IBV_QP_PATH_MTU, "path_mtu (an enum ibv_mtu)", number_in(wanted.path_mtu),
                   IBV_MTU_256, IBV_MTU_4096},
             Bound{IBV_QP_DEST_QPN, "dest_qp_num", wanted.dest_qp_num, 0, mask24},
             Bound{IBV_QP_TIMEOUT, "timeout", wanted.timeout, 0, 31},
             Bound{IBV_QP_RETRY_CNT, "retry_cnt", wanted.retry_cnt, 0, 7},
             Bound{IBV_QP_RNR_RETRY, "rnr_retry", wanted.rnr_retry, 0, 7},
             Bound{IBV_QP_MIN_RNR_TIMER, "min_rnr_timer", wanted.min_rnr_timer, 0, 31},
         }) {
        if (has(bound.attribute)) {
            URXE_TRY(limits::check_range(bound.name, bound.value, bound.least, bound.most));
        }
    }
    if (has(IBV_QP_MAX_QP_RD_ATOMIC)) {
        URXE_TRY(profile.check(Cap::max_qp_init_rd_atom, "max_rd_atomic", wanted.max_rd_atomic));
    }
    if (has(IBV_QP_MAX_DEST_RD_ATOMIC)) {
        URXE_TRY(
            profile.check(Cap::max_qp_rd_atom, "max_dest_rd_atomic", wanted.max_dest_rd_atomic));
    }
    if (has(IBV_QP_PATH_MTU)) {
        URXE_TRY(profile.check(Cap::max_mtu, "the path MTU", mtu_bytes(wanted.path_mtu)));
        URXE_TRY(profile.check(Cap::active_mtu, "the path MTU", mtu_bytes(wanted.path_mtu)));
    }
    if (has(IBV_QP_PATH_MTU) && mtu_bytes(wanted.path_mtu) > port.mtu) {
        return fail(EINVAL,
                    "the path MTU of {} is too large for the link, whose active MTU is {}: lower "
                    "it, or raise the interface's MTU",
                    mtu_bytes(wanted.path_mtu), port.mtu);
    }
    if (has(IBV_QP_PATH_MIG_STATE) && number_in(wanted.path_mig_state) != IBV_MIG_MIGRATED) {
        return fail(EOPNOTSUPP, "path_mig_state: the device has no automatic path migration");
    }
    return {};
}

}  // namespace

unsigned applicable_attributes(ibv_qp_type type, unsigned mask) {
    switch (type) {
        case IBV_QPT_XRC_SEND: return mask & ~of_responder;
        case IBV_QPT_XRC_RECV: return mask & ~of_requester;
        default: return mask;
    }
}

Status check_modification(ibv_qp_type type, ibv_qp_state from, const ibv_qp_attr& wanted,
                          unsigned mask, const Port& port, const Profile& profile) {
    if ((mask & IBV_QP_STATE) != 0) {
        URXE_TRY(limits::check_range("qp_state", number_in(wanted.qp_state), 0, IBV_QPS_ERR));
    }
    if ((mask & IBV_QP_CUR_STATE) != 0) {
        URXE_TRY(
            limits::check_range("cur_qp_state", number_in(wanted.cur_qp_state), 0, IBV_QPS_ERR));
    }
    URXE_TRY(check_mask(type, from, (mask & IBV_QP_STATE) != 0 ? wanted.qp_state : from, mask));
    if ((mask & IBV_QP_CUR_STATE) != 0 && wanted.cur_qp_state != from) {
        return fail(EINVAL, "cur_qp_state is {}, but the QP is in {}", name_of(wanted.cur_qp_state),
                    name_of(from));
    }
    return check_values(wanted, mask, port, profile);
}

void copy_attributes(ibv_qp_attr& to, const ibv_qp_attr& from, unsigned mask) {
    const auto copy = [&](unsigned attribute, auto field) {
        if ((mask & attribute) != 0) {
            to.*field = from.*field;
        }
    };
    copy(IBV_QP_EN_SQD_ASYNC_NOTIFY, &ibv_qp_attr::en_sqd_async_notify);
    copy(IBV_QP_ACCESS_FLAGS, &ibv_qp_attr::qp_access_flags);
    copy(IBV_QP_PORT, &ibv_qp_attr::port_num);
    copy(IBV_QP_QKEY, &ibv_qp_attr::qkey);
    copy(IBV_QP_AV, &ibv_qp_attr::ah_attr);
    copy(IBV_QP_PATH_MTU, &ibv_qp_attr::path_mtu);
    copy(IBV_QP_DEST_QPN, &ibv_qp_attr::dest_qp_num);
    copy(IBV_QP_TIMEOUT, &ibv_qp_attr::timeout);
    copy(IBV_QP_RETRY_CNT, &ibv_qp_attr::retry_cnt);
    copy(IBV_QP_RNR_RETRY, &ibv_qp_attr::rnr_retry);
    copy(IBV_QP_MIN_RNR_TIMER, &ibv_qp_attr::min_rnr_timer);
    copy(IBV_QP_MAX_QP_RD_ATOMIC, &ibv_qp_attr::max_rd_atomic);
    copy(IBV_QP_MAX_DEST_RD_ATOMIC, &ibv_qp_attr::max_dest_rd_atomic);
    copy(IBV_QP_RQ_PSN, &ibv_qp_attr::rq_psn);
    copy(IBV_QP_SQ_PSN, &ibv_qp_attr::sq_psn);
    to.rq_psn &= mask24;
    to.sq_psn &= mask24;
}

}  // namespace urxe
