// The C boundary. A verb is written as a function that takes references and returns a Result.
// `c_verb` makes the C function of it: it checks the arguments, catches exceptions, logs a failure,
// and reports it as that verb's manual page says.
#pragma once

#include "base/error.h"
#include "net/os/cancellation.h"
#include "verbs_provider/abi/op_table.h"
#include "verbs_provider/verbs/probes.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <exception>
#include <string_view>
#include <type_traits>
#include <variant>

namespace urxe::provider {

// A verb of the data path skips the costly checks, and does not log a full queue.
enum class VerbKind : bool { control, data };

template <std::size_t size>
struct VerbName {
    consteval VerbName(const char (&name)[size]) {  // NOLINT(*-avoid-c-arrays)
        std::ranges::copy(name, text.begin());
    }
    std::array<char, size> text{};
};

// These explain, now or if the process fails (see probes.h), and set errno.
URXE_COLD void refuse(std::string_view verb, VerbKind kind, const Error& error) noexcept;
URXE_COLD void refuse(std::string_view verb, const std::exception& exception) noexcept;

namespace boundary {

// A type that the program knows only as a pointer to `T::C`.
template <class T>
concept Opaque = requires { typename T::C; };

template <class T>
struct Argument {
    using C = T;
    static std::true_type admit(C /*value*/) { return {}; }
    static T convert(C value) { return value; }
};

template <class T>
struct Argument<T&> {
    using C = T*;
    static Status admit(C pointer) {
        return pointer != nullptr ? Status() : fail(EINVAL, "a required argument is NULL");
    }
    static T& convert(C pointer) { return *pointer; }
};

template <Opaque T>
struct Argument<T&> {
    using C = typename T::C*;
    static Status admit(C pointer) {
        URXE_TRY(Argument<typename T::C&>::admit(pointer));
        return T::admit(*pointer);
    }
    static T& convert(C pointer) { return T::of(*pointer); }
};

template <class T, VerbKind kind>
auto admit(typename Argument<T>::C argument) {
    using Target = std::remove_reference_t<T>;
    if constexpr (kind == VerbKind::control && requires { &Target::check_handle_field; }) {
        return Argument<T>::admit(argument).and_then(
            [&] { return Target::check_handle_field(*argument); });
    } else {
        return Argument<T>::admit(argument);
    }
}

template <class T>
struct ReturnValue;

// 0, or the errno value.
template <>
struct ReturnValue<void> {
    using C = int;
    static C success(const Status& /*status*/) { return 0; }
    static C failure() { return errno; }
};

// A count, or the errno value negated.
template <>
struct ReturnValue<int> {
    using C = int;
    static C success(const Result<int>& count) { return *count; }
    static C failure() { return -errno; }
};

template <Opaque T>
struct ReturnValue<T*> {
    using C = typename T::C*;
    static C success(const Result<T*>& handle) { return *handle; }
    static C failure() { return nullptr; }
};

template <VerbName name, auto function, VerbKind kind>
struct Verb;

template <VerbName name, class T, class... Args, Result<T> (*function)(Args...), VerbKind kind>
struct Verb<name, function, kind> {
    static typename ReturnValue<T>::C call(typename Argument<Args>::C... arguments) {
        [[maybe_unused]] const std::conditional_t<kind == VerbKind::control, CancellationDeferred,
                                                  std::monostate> deferred{};
        try {
            if ((passed(admit<Args, kind>(arguments)) && ...)) [[likely]] {
                const Result<T> result = function(Argument<Args>::convert(arguments)...);
                if (passed(result)) [[likely]] {
                    if (kind == VerbKind::control && probes::are_held) [[unlikely]] {
                        probes::note_success(name.text.data());
                    }
                    return ReturnValue<T>::success(result);
                }
            }
        } catch (const std::exception& exception) {
            refuse(name.text.data(), exception);
        }
        return ReturnValue<T>::failure();
    }

    URXE_HOT static typename ReturnValue<T>::C call_inlined(
        typename Argument<Args>::C... arguments) {
        return call(arguments...);
    }
    static constexpr auto entry() {
        if constexpr (kind == VerbKind::data) {
            return &call_inlined;
        } else {
            return &call;
        }
    }

    static bool passed(std::true_type /*always*/) { return true; }
    template <class U>
    static bool passed(const Result<U>& result) {
        if (!result) [[unlikely]] {
            refuse(name.text.data(), kind, result.error());
        }
        return result.has_value();
    }
};

}  // namespace boundary

template <VerbName name, auto function, VerbKind kind = VerbKind::control>
inline constexpr auto c_verb = boundary::Verb<name, function, kind>::entry();

// The verb "ibv_x" is the operation "x".
template <VerbName name, auto function, VerbKind kind = VerbKind::control>
void add_verb(abi::OpTable& ops) {
    ops.set(name.text.data() + std::string_view("ibv_").size(), c_verb<name, function, kind>);
}

// EOPNOTSUPP for bits of a mask of optional fields or features that are not `known`.
Status check_mask(std::string_view what, std::uint64_t mask, std::uint64_t known);

}  // namespace urxe::provider
