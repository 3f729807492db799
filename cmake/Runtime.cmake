# Whatever links a layer links urxe_runtime with it. It then has a hidden copy of the C++ library and
# of the unwinder, and needs no shared library but glibc's.

add_library(urxe_runtime INTERFACE)
target_link_options(urxe_runtime INTERFACE LINKER:--as-needed)

if(URXE_SANITIZE)  # a sanitizer intercepts calls of the shared copies
    return()
endif()

set(static_runtime -static-libstdc++ -static-libgcc)
include(CheckLinkerFlag)
check_linker_flag(CXX "${static_runtime}" has_static_runtime)
if(NOT has_static_runtime)
    unset(has_static_runtime CACHE)
    message(FATAL_ERROR "urxe needs libstdc++.a; on Fedora and its kin, install libstdc++-static")
endif()
target_link_options(urxe_runtime INTERFACE
                    ${static_runtime} LINKER:--exclude-libs,ALL LINKER:--gc-sections)

add_library(urxe_runtime_objects OBJECT cmake/runtime/newer_glibc.cpp cmake/runtime/unwinder.cpp)
target_link_libraries(urxe_runtime INTERFACE $<TARGET_OBJECTS:urxe_runtime_objects>)
add_dependencies(urxe_runtime urxe_runtime_objects)
