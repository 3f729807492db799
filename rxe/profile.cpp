#include "rxe/profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace urxe {

std::uint64_t CapInfo::offered_part(std::uint64_t value) const {
    return type == Type::bits ? value & most : std::min(value, most);
}

Status CapInfo::check(std::uint64_t value) const {
    if (type == Type::mtu && (!std::has_single_bit(value) || value < 256 || value > most)) {
        return fail(EINVAL, "{} is {}, and must be 256, 512, 1024, 2048 or 4096", name, value);
    }
    if (type == Type::positive && value == 0) {
        return fail(EINVAL, "{} must be at least 1", name);
    }
    if (offered_part(value) != value) {
        return fail(EINVAL, "{} is {}, and urxe offers no more than {}", name, format(value),
                    format(most));
    }
    return {};
}

std::string CapInfo::format(std::uint64_t value) const {
    return type == Type::bits ? fmt::format("{:#x}", value) : std::to_string(value);
}

std::optional<Cap> cap_on(Kind kind) {
    switch (kind) {
        case Kind::pd: return Cap::max_pd;
        case Kind::ah: return Cap::max_ah;
        case Kind::srq: return Cap::max_srq;
        case Kind::qp: return Cap::max_qp;
        case Kind::cq: return Cap::max_cq;
        case Kind::mr: return Cap::max_mr;
        case Kind::fmr: return Cap::max_fmr;
        case Kind::mw: return Cap::max_mw;
        case Kind::mc_grp: return Cap::max_mcast_grp;
        case Kind::mc_elem: return Cap::max_total_mcast_qp_attach;
        default: return std::nullopt;
    }
}

Profile::Values Profile::own_values() {
    Values own{};
    std::ranges::transform(cap_table, own.begin(), &CapInfo::most);
    return own;
}

std::uint32_t Profile::mtu() const {
    return std::min(most(Cap::max_mtu), most(Cap::active_mtu));
}

std::string Profile::cite(Cap cap) const {
    return fmt::format("the profile {} has {} {}", name, info(cap).name,
                       info(cap).format((*this)[cap]));
}

Status Profile::check(Cap cap, std::string_view what, std::uint64_t value) const {
    if (value <= (*this)[cap]) {
        return {};
    }
    return is_set() ? fail(EINVAL, "{} is {}, and {}", what, value, cite(cap))
                    : fail(EINVAL, "{} is {}, and the limit is {}", what, value, (*this)[cap]);
}

Status Profile::require(Cap cap, std::string_view what) const {
    if ((*this)[cap] == 0) {
        return fail(EOPNOTSUPP, "{} is not supported: {}", what, cite(cap));
    }
    return {};
}

Status Profile::require(Cap cap, std::uint64_t flag, std::string_view flag_name,
                        std::string_view what) const {
    if (is_set() && ((*this)[cap] & flag) == 0) {
        return fail(EOPNOTSUPP, "{} is not supported: the profile {} lacks {} in {}", what, name,
                    flag_name, info(cap).name);
    }
    return {};
}

Status Profile::require_opcode(ibv_wr_opcode opcode) const {
    if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        return require(Cap::atomic_cap, "an atomic operation");
    }
    if (opcode == IBV_WR_SEND_WITH_INV || opcode == IBV_WR_LOCAL_INV || opcode == wr_register) {
        return require(Cap::device_cap_flags,
                       IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_MEM_WINDOW_TYPE_2B,
                       "MEM_MGT_EXTENSIONS", "invalidation or fast registration");
    }
    if (opcode == IBV_WR_BIND_MW) {
        return require(Cap::max_mw, "binding a window");
    }
    if (opcode == wr_flush) {
        return require(Cap::device_cap_flags_ex, device_flush_global, "FLUSH_GLOBAL", "a flush");
    }
    if (opcode == wr_atomic_write) {
        return require(Cap::device_cap_flags_ex, device_atomic_write, "ATOMIC_WRITE",
                       "an atomic write");
    }
    return {};
}

Status Profile::check_room(Kind kind, std::uint64_t count) const {
    const std::optional<Cap> cap = cap_on(kind);
    if (!is_set() || !cap || count < (*this)[*cap]) {
        return {};
    }
    URXE_TRY(require(*cap, "this kind of object"));
    return fail(ENOMEM, "the device has no room for another {}: {}", info(kind).name, cite(*cap));
}

}  // namespace urxe
