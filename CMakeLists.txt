cmake_minimum_required(VERSION 3.25)
project(urxe VERSION 0.1.0 DESCRIPTION "A RoCEv2 RDMA device in user space" LANGUAGES C CXX)

option(URXE_TESTS "Build the tests" ON)
option(URXE_UNITY "Compile each folder as one unit; turn off for an editor's compile commands" ON)
option(URXE_WERROR "Treat compiler warnings as errors" OFF)
option(URXE_FUZZ "Build the fuzzers with libFuzzer, which needs Clang" OFF)
set(URXE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Runtime.cmake)
include(cmake/Layer.cmake)

add_subdirectory(base)
add_subdirectory(pool)
add_subdirectory(rxe)
add_subdirectory(net)
add_subdirectory(verbs_provider)
add_subdirectory(tools)

# All that is installed.
add_custom_target(product)
add_dependencies(product urxe_command urxe_broker_program urxe urxe_preload urxe_entry urxe_loopback)
include(cmake/Install.cmake)

if(URXE_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
