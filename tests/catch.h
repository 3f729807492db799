// Catch2, of version 2 or 3, with the matchers that the tests use.
#pragma once

#if URXE_CATCH_VERSION == 2
#include <catch2/catch.hpp>

using Catch::Matchers::Contains;
#else
#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_all.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

using Catch::Approx;

// Version 3 has given this name to a matcher of ranges.
inline auto Contains(const std::string& text) {
    return Catch::Matchers::ContainsSubstring(text);
}
#endif

using Catch::Matchers::EndsWith;
using Catch::Matchers::Equals;
using Catch::Matchers::StartsWith;
