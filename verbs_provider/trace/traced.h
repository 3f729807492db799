// Records a call by its signature, such as "ibv_query_port(context, port_num, &port_attr)". An
// argument with & is an output, and is shown after a success. One named - is not shown.
#pragma once

#include "base/error.h"
#include "verbs_provider/trace/recorder.h"
#include "verbs_provider/trace/show.h"
#include "verbs_provider/trace/trace.h"

#include <cerrno>
#include <string_view>
#include <type_traits>

namespace urxe::provider::trace {

inline std::string_view verb_in(std::string_view signature) {
    return signature.substr(0, signature.find('('));
}

// Removes the next argument's name from the rest of a signature.
inline std::string_view take_name(std::string_view& rest) {
    rest.remove_prefix(rest.find_first_not_of("(, "));
    const std::string_view name = rest.substr(0, rest.find_first_of(",)"));
    rest.remove_prefix(name.size());
    return name;
}

enum class Direction : bool { in, out };

template <class... Args>
void add_arguments(Call& call, std::string_view signature, Direction direction, Args... arguments) {
    std::string_view rest = signature.substr(signature.find('('));
    const auto add = [&](const auto& value) {
        const std::string_view name = take_name(rest);
        if (name != "-" && name.starts_with('&') == (direction == Direction::out)) {
            call.arguments.push_back(field(name.substr(name.starts_with('&') ? 1 : 0), value));
        }
    };
    (add(arguments), ...);
}

// For a verb that returns nothing, a handle, or an errno value.
template <class R, class... Args>
R record_call(std::string_view signature, R (*verb)(Args...),
              std::type_identity_t<Args>... arguments) {
    Call call = {.name = verb_in(signature)};
    quietly([&] { add_arguments(call, signature, Direction::in, arguments...); });
    if constexpr (std::is_void_v<R>) {
        verb(arguments...);
        quietly([&] { Turn().write(call); });
    } else {
        const R result = verb(arguments...);
        int error = errno;
        if constexpr (std::is_pointer_v<R>) {
            error = result == nullptr ? error : 0;
        } else {
            error = result;
        }
        quietly([&] {
            call.result = error != 0 ? failure_text(error) : field("", result).value;
            if (error == 0) {
                add_arguments(call, signature, Direction::out, arguments...);
            }
            Turn().write(call);
        });
        return result;
    }
}

// These two are for verbs that no table of operations leads to.

// After the fact. `describe` gives the arguments.
template <class T>
void note_call(std::string_view verb, const Result<T>& result, const auto& describe) noexcept {
    if (is_on()) {
        quietly([&] {
            if (!result && !result.error().reason.empty()) {
                note_reason(result.error().reason);
            }
            Turn().write({verb, describe(), result ? "0" : failure_text(result.error().code)});
        });
    }
}

template <class R, class... Args>
R call(std::string_view signature, R (*verb)(Args...), std::type_identity_t<Args>... arguments) {
    return is_on() ? record_call(signature, verb, arguments...) : verb(arguments...);
}

}  // namespace urxe::provider::trace
