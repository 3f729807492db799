// The kinds of pooled object, and the one table that gives each its name, limit and lookup.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace urxe {

enum class Kind : std::uint8_t { uc, pd, ah, srq, qp, cq, mr, fmr, mw, mc_grp, mc_elem };

enum class Lookup : std::uint8_t {
    none,
    index,  // by a number that the pool picks; mr, fmr and mw share one space of numbers
    key,    // by a key that the object brings
};

struct KindInfo {
    Kind kind;
    std::string_view name;       // in limits and messages
    std::string_view pool_name;  // in slabinfo
    std::uint32_t limit;         // objects in one process
    Lookup lookup;
};

inline constexpr std::array kinds = {
    KindInfo{Kind::uc, "uc", "rxe-uc", 1U << 20, Lookup::none},
    KindInfo{Kind::pd, "pd", "rxe-pd", 1U << 20, Lookup::none},
    KindInfo{Kind::ah, "ah", "rxe-ah", 1U << 20, Lookup::none},
    KindInfo{Kind::srq, "srq", "rxe-srq", 1U << 20, Lookup::index},
    KindInfo{Kind::qp, "qp", "rxe-qp", 1U << 20, Lookup::index},
    KindInfo{Kind::cq, "cq", "rxe-cq", 1U << 20, Lookup::none},
    KindInfo{Kind::mr, "mr", "rxe-mr", 1U << 20, Lookup::index},
    KindInfo{Kind::fmr, "fmr", "rxe-fmr", 1U << 20, Lookup::index},
    KindInfo{Kind::mw, "mw", "rxe-mw", 1U << 20, Lookup::index},
    KindInfo{Kind::mc_grp, "mc_grp", "rxe-mc_grp", 8192, Lookup::key},
    KindInfo{Kind::mc_elem, "mc_elem", "rxe-mc_elem", 8192 * 64, Lookup::none},
};

template <class T>
using PerKind = std::array<T, kinds.size()>;

constexpr std::size_t index_of(Kind kind) {
    return static_cast<std::size_t>(kind);
}

constexpr const KindInfo& info(Kind kind) {
    return kinds[index_of(kind)];
}

}  // namespace urxe
