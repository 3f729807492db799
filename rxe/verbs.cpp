#include "rxe/verbs.h"

#include <fmt/format.h>

#include <array>
#include <span>

namespace urxe {
namespace {

using Names = std::span<const char* const>;

std::string_view look_up(Names names, unsigned value) {
    return value < names.size() && names[value] != nullptr ? names[value] : "unknown";
}

std::string bit_names(std::string_view prefix, Names names, unsigned bits) {
    std::string text;
    for (unsigned bit = 0; bit < 32; ++bit) {
        if ((bits >> bit & 1) != 0) {
            text += text.empty() ? "" : " | ";
            text += bit < names.size() ? fmt::format("{}{}", prefix, names[bit])
                                       : fmt::format("{:#x}", 1U << bit);
        }
    }
    return text.empty() ? "0" : text;
}

}  // namespace

std::string_view name_of(ibv_qp_type type) {
    switch (type) {
        case IBV_QPT_RC: return "RC";
        case IBV_QPT_UC: return "UC";
        case IBV_QPT_UD: return "UD";
        case IBV_QPT_XRC_SEND: return "XRC_SEND";
        case IBV_QPT_XRC_RECV: return "XRC_RECV";
        case IBV_QPT_RAW_PACKET: return "RAW_PACKET";
        default: return "unknown";
    }
}

std::string_view name_of(ibv_qp_state state) {
    static constexpr std::array names = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
    return look_up(names, state);
}

std::string_view name_of(ibv_wc_status status) {
    static constexpr std::array names = {
        "IBV_WC_SUCCESS",         "IBV_WC_LOC_LEN_ERR",      "IBV_WC_LOC_QP_OP_ERR",
        "IBV_WC_LOC_EEC_OP_ERR",  "IBV_WC_LOC_PROT_ERR",     "IBV_WC_WR_FLUSH_ERR",
        "IBV_WC_MW_BIND_ERR",     "IBV_WC_BAD_RESP_ERR",     "IBV_WC_LOC_ACCESS_ERR",
        "IBV_WC_REM_INV_REQ_ERR", "IBV_WC_REM_ACCESS_ERR",   "IBV_WC_REM_OP_ERR",
        "IBV_WC_RETRY_EXC_ERR",   "IBV_WC_RNR_RETRY_EXC_ERR"};
    return look_up(names, status);
}

std::string access_names(unsigned access) {
    static constexpr std::array names = {
        "LOCAL_WRITE", "REMOTE_WRITE", "REMOTE_READ", "REMOTE_ATOMIC", "MW_BIND",
        "ZERO_BASED",  "ON_DEMAND",    "HUGETLB",     "FLUSH_GLOBAL",  "FLUSH_PERSISTENT"};
    return bit_names("IBV_ACCESS_", names, access);
}

std::string qp_attribute_names(unsigned mask) {
    static constexpr std::array names = {"STATE",
                                         "CUR_STATE",
                                         "EN_SQD_ASYNC_NOTIFY",
                                         "ACCESS_FLAGS",
                                         "PKEY_INDEX",
                                         "PORT",
                                         "QKEY",
                                         "AV",
                                         "PATH_MTU",
                                         "TIMEOUT",
                                         "RETRY_CNT",
                                         "RNR_RETRY",
                                         "RQ_PSN",
                                         "MAX_QP_RD_ATOMIC",
                                         "ALT_PATH",
                                         "MIN_RNR_TIMER",
                                         "SQ_PSN",
                                         "MAX_DEST_RD_ATOMIC",
                                         "PATH_MIG_STATE",
                                         "CAP",
                                         "DEST_QPN"};
    return bit_names("IBV_QP_", names, mask);
}

}  // namespace urxe
