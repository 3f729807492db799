# The libraries that urxe takes from the distribution. All but rdma-core are compiled or linked in,
# so that an installation needs none of them, and none can clash with a host program's own copy.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(ibverbs REQUIRED IMPORTED_TARGET libibverbs)
pkg_check_modules(rdmacm REQUIRED IMPORTED_TARGET librdmacm)

find_package(CLI11 2.1 REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_package(spdlog 1.10 REQUIRED)
find_package(tl-expected REQUIRED)
find_package(tomlplusplus 3.3 REQUIRED)

# Otherwise each URXE_HOT function that can format a message would take in the whole of fmt.
target_compile_definitions(fmt::fmt-header-only INTERFACE "FMT_API=__attribute__((noinline))")

# Makes `target` give only the headers of `package`, which would bring a shared library along.
function(urxe_take_headers target package)
    add_library(${target} INTERFACE)
    target_include_directories(${target} SYSTEM INTERFACE
                               $<TARGET_PROPERTY:${package},INTERFACE_INCLUDE_DIRECTORIES>)
    target_compile_definitions(${target} INTERFACE ${ARGN})
endfunction()

urxe_take_headers(urxe_spdlog spdlog::spdlog_header_only SPDLOG_FMT_EXTERNAL)
urxe_take_headers(urxe_toml tomlplusplus::tomlplusplus TOML_ENABLE_FORMATTERS=0)

# Boost's headers come without a CMake package in places, and CMake's own finder is deprecated.
find_path(boost_headers boost/version.hpp REQUIRED)
add_library(urxe_boost INTERFACE)
target_include_directories(urxe_boost SYSTEM INTERFACE ${boost_headers})

# Some distributions have only the shared library.
find_library(deflate_library NAMES libdeflate.a deflate REQUIRED)
find_path(deflate_headers libdeflate.h REQUIRED)
add_library(urxe_deflate INTERFACE)
target_include_directories(urxe_deflate SYSTEM INTERFACE ${deflate_headers})
target_link_libraries(urxe_deflate INTERFACE ${deflate_library})
