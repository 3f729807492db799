// The fields of a plain struct, as a tuple of references. With it a message's definition is its
// wire format, and the two cannot drift apart.
#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

namespace urxe::broker {
namespace detail {

template <std::size_t>
struct AnyField {
    template <class T>
    operator T() const;  // NOLINT(google-explicit-constructor): never called, only counted
};

// The most initialisers that T takes.
template <class T, std::size_t... Place>
constexpr std::size_t count_fields(std::index_sequence<Place...> /*places*/) {
    if constexpr (requires { T{AnyField<Place>{}...}; }) {
        return sizeof...(Place);
    } else {
        return count_fields<T>(std::make_index_sequence<sizeof...(Place) - 1>{});
    }
}

}  // namespace detail

template <class T>
    requires std::is_aggregate_v<T>
auto fields_of([[maybe_unused]] T& value) {
    constexpr std::size_t count = detail::count_fields<T>(std::make_index_sequence<15>{});
#define URXE_FIELDS(n, ...)           \
    if constexpr (count == (n)) {     \
        auto& [__VA_ARGS__] = value;  \
        return std::tie(__VA_ARGS__); \
    }
    URXE_FIELDS(1, a)
    URXE_FIELDS(2, a, b)
    URXE_FIELDS(3, a, b, c)
    URXE_FIELDS(4, a, b, c, d)
    URXE_FIELDS(5, a, b, c, d, e)
    URXE_FIELDS(6, a, b, c, d, e, f)
    URXE_FIELDS(7, a, b, c, d, e, f, g)
    URXE_FIELDS(8, a, b, c, d, e, f, g, h)
    URXE_FIELDS(9, a, b, c, d, e, f, g, h, i)
    URXE_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
    URXE_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
    URXE_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
    URXE_FIELDS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
    URXE_FIELDS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
    URXE_FIELDS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
#undef URXE_FIELDS
    if constexpr (count == 0) {
        return std::tuple<>{};
    }
}

}  // namespace urxe::broker
