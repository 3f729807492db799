// A profile: the limits and capabilities of another NIC, which the device takes in place of its
// own.
#pragma once

#include "base/error.h"
#include "pool/kind.h"
#include "rxe/limits.h"
#include "rxe/verbs.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace urxe {

// The values are ABI, though older headers have no names for them.
inline constexpr std::uint64_t device_flush_global = 1ULL << 38;
inline constexpr std::uint64_t device_atomic_write = 1ULL << 40;
inline constexpr std::uint32_t odp_flush = 1U << 6;
inline constexpr std::uint32_t odp_atomic_write = 1U << 7;

namespace offered {
inline constexpr std::uint32_t device_flags =
    IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_UD_AV_PORT_ENFORCE |
    IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID |
    IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_XRC |
    IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
inline constexpr std::uint32_t odp_ud =
    IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV;
inline constexpr std::uint32_t odp_uc = odp_ud | IBV_ODP_SUPPORT_WRITE;
inline constexpr std::uint32_t odp_rc =
    odp_uc | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC | odp_flush | odp_atomic_write;
inline constexpr std::uint64_t page_sizes =
    (2ULL << limits::max_page_shift) - (1ULL << limits::min_page_shift);
}  // namespace offered

// Named as `ibv_devinfo -v` prints them. The last column is what the device has by itself.
#define URXE_CAPS(X)                                                                        \
    X(max_mr_size, positive, UINT64_MAX)                                                    \
    X(page_size_cap, bits, offered::page_sizes)                                             \
    X(max_qp, number, info(Kind::qp).limit)                                                 \
    X(max_qp_wr, positive, limits::max_wr)                                                  \
    X(device_cap_flags, bits, offered::device_flags)                                        \
    X(max_sge, positive, limits::max_sge)                                                   \
    X(max_sge_rd, number, limits::max_sge)                                                  \
    X(max_cq, number, info(Kind::cq).limit)                                                 \
    X(max_cqe, positive, limits::max_cqe)                                                   \
    X(max_mr, number, info(Kind::mr).limit)                                                 \
    X(max_pd, number, info(Kind::pd).limit)                                                 \
    X(max_qp_rd_atom, number, limits::max_rd_atomic)                                        \
    X(max_res_rd_atom, number, std::uint64_t{limits::max_rd_atomic} * info(Kind::qp).limit) \
    X(max_qp_init_rd_atom, number, limits::max_rd_atomic)                                   \
    X(atomic_cap, number, IBV_ATOMIC_HCA)                                                   \
    X(max_mw, number, info(Kind::mw).limit)                                                 \
    X(max_mcast_grp, number, info(Kind::mc_grp).limit)                                      \
    X(max_mcast_qp_attach, number, limits::max_qps_in_group)                                \
    X(max_total_mcast_qp_attach, number, info(Kind::mc_elem).limit)                         \
    X(max_ah, number, info(Kind::ah).limit)                                                 \
    X(max_fmr, number, info(Kind::fmr).limit)                                               \
    X(max_srq, number, info(Kind::srq).limit)                                               \
    X(max_srq_wr, number, limits::max_wr)                                                   \
    X(max_srq_sge, number, limits::max_sge)                                                 \
    X(general_odp_caps, bits, IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT)                   \
    X(rc_odp_caps, bits, offered::odp_rc)                                                   \
    X(uc_odp_caps, bits, offered::odp_uc)                                                   \
    X(ud_odp_caps, bits, offered::odp_ud)                                                   \
    X(xrc_odp_caps, bits, offered::odp_rc & ~IBV_ODP_SUPPORT_RECV)                          \
    X(completion_timestamp_mask, bits, INT64_MAX)                                           \
    X(device_cap_flags_ex, bits, device_flush_global | device_atomic_write)                 \
    X(max_dm_size, number, 16U << 20)                                                       \
    X(num_comp_vectors, positive, 1U << 16) /* stands for one for each processor */         \
    X(max_mtu, mtu, 4096)                                                                   \
    X(active_mtu, mtu, 4096)                                                                \
    X(max_msg_sz, positive, limits::max_message)                                            \
    X(max_inline_data, number, limits::max_inline) /* which no verb reports */

enum class Cap : std::uint8_t {
#define URXE_ENUMERATOR(name, type, most) name,
    URXE_CAPS(URXE_ENUMERATOR)
#undef URXE_ENUMERATOR
};

struct CapInfo {
    enum class Type : std::uint8_t { number, positive, bits, mtu };

    Cap cap;
    std::string_view name;
    Type type;
    std::uint64_t most;

    // As much of `value` as the device has.
    [[nodiscard]] std::uint64_t offered_part(std::uint64_t value) const;
    // EINVAL unless a profile can have this value.
    [[nodiscard]] Status check(std::uint64_t value) const;
    [[nodiscard]] std::string format(std::uint64_t value) const;
};

inline constexpr std::array cap_table = {
#define URXE_ROW(name, type, most) CapInfo{Cap::name, #name, CapInfo::Type::type, most},
    URXE_CAPS(URXE_ROW)
#undef URXE_ROW
};

constexpr const CapInfo& info(Cap cap) {
    return cap_table[static_cast<std::size_t>(cap)];
}

// The limit on the number of such objects, if NICs report one.
std::optional<Cap> cap_on(Kind kind);

struct Profile {
    using Values = std::array<std::uint64_t, cap_table.size()>;
    static Values own_values();

    std::string name;  // empty for the device's own limits
    Values values = own_values();

    [[nodiscard]] bool is_set() const { return !name.empty(); }
    std::uint64_t& operator[](Cap cap) { return values[static_cast<std::size_t>(cap)]; }
    std::uint64_t operator[](Cap cap) const { return values[static_cast<std::size_t>(cap)]; }
    // For a limit that fits.
    [[nodiscard]] std::uint32_t most(Cap cap) const {
        return static_cast<std::uint32_t>((*this)[cap]);
    }
    [[nodiscard]] std::uint32_t mtu() const;

    // "the profile NAME has max_sge 4"
    [[nodiscard]] std::string cite(Cap cap) const;

    // EINVAL if `value` is over the limit.
    [[nodiscard]] Status check(Cap cap, std::string_view what, std::uint64_t value) const;
    // EOPNOTSUPP if `what` needs something that is 0.
    [[nodiscard]] Status require(Cap cap, std::string_view what) const;
    // EOPNOTSUPP if it needs a flag that is not set.
    [[nodiscard]] Status require(Cap cap, std::uint64_t flag, std::string_view flag_name,
                                 std::string_view what) const;
    [[nodiscard]] Status require_opcode(ibv_wr_opcode opcode) const;
    // ENOMEM if the whole device, which has `count` such objects, has no room for another.
    [[nodiscard]] Status check_room(Kind kind, std::uint64_t count) const;

    bool operator==(const Profile&) const = default;
};

}  // namespace urxe
