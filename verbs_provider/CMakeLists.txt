file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/verbs_provider/(preload|entry)/[^/]*$")

# The objects of liburxe.so, which tests may link directly.
add_library(urxe_provider OBJECT ${sources})
urxe_unite(urxe_provider)
urxe_export_headers(urxe_provider)
target_include_directories(urxe_provider PUBLIC include)
target_link_libraries(urxe_provider PUBLIC urxe_net ${CMAKE_DL_LIBS})
# See backend/allocation.cpp.
target_link_options(urxe_provider INTERFACE
                    LINKER:--wrap=malloc,--wrap=aligned_alloc,--wrap=realloc,--wrap=free)

# With the libbacktrace that comes with GCC, --check names source lines and not just offsets.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libbacktrace.a
                OUTPUT_VARIABLE backtrace OUTPUT_STRIP_TRAILING_WHITESPACE)
cmake_path(REPLACE_FILENAME backtrace include/backtrace.h OUTPUT_VARIABLE backtrace_header)
if(IS_ABSOLUTE ${backtrace} AND EXISTS ${backtrace_header})
    target_link_libraries(urxe_provider PUBLIC ${backtrace})
    set_source_files_properties(check/call_site.cpp PROPERTIES
                                COMPILE_DEFINITIONS URXE_BACKTRACE_HEADER="${backtrace_header}")
endif()

# It takes libibverbs' symbols from the copy that the program loaded, so it must not link one.
# Its threads and fork handlers outlive a dlclose, hence nodelete.
add_library(urxe SHARED)
target_link_libraries(urxe PRIVATE urxe_provider)
target_include_directories(urxe INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_options(urxe PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                    LINKER:-z,nodelete LINKER:-z,now)
if(NOT URXE_SANITIZE)  # Clang leaves a sanitizer's runtime to the program
    target_link_options(urxe PRIVATE LINKER:-z,defs)
endif()
set_target_properties(urxe PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

set(private_folder ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/urxe)

# In a program built with TSan, TSan sees urxe's calls of libc but not the atomics that order them,
# and would report races that are none. Where urxe itself is built with TSan, it sees all.
set(tsan_suppression race:liburxe.so)
if(URXE_SANITIZE MATCHES thread)
    set(tsan_suppression "")
endif()
file(CONFIGURE OUTPUT ${private_folder}/tsan.supp CONTENT "${tsan_suppression}\n")
install(FILES ${private_folder}/tsan.supp DESTINATION lib/urxe)

# The shim enters every process under `urxe run`: it needs nothing but libc, not even a sanitizer.
file(GLOB sources CONFIGURE_DEPENDS preload/*.cpp)
add_library(urxe_preload MODULE ${sources})
target_include_directories(urxe_preload PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include
                           ${PROJECT_BINARY_DIR}/net/include)
target_compile_definitions(urxe_preload PRIVATE URXE_TSAN_SUPPRESSION="${tsan_suppression}"
                           _GLIBCXX_NO_ASSERTIONS)  # which call libstdc++.so, from GCC 15 on
target_compile_options(urxe_preload PRIVATE -fno-exceptions -fno-rtti -fno-sanitize=all
                       -fasynchronous-unwind-tables -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS)
set_source_files_properties(preload/dlopen_hook.cpp PROPERTIES COMPILE_OPTIONS -O2)  # for a tail call
target_link_options(urxe_preload PRIVATE -fno-sanitize=all LINKER:--as-needed LINKER:-z,now
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/preload/exports.map)
set_target_properties(urxe_preload PROPERTIES OUTPUT_NAME urxe-preload
                      LIBRARY_OUTPUT_DIRECTORY ${private_folder})

# libibverbs loads a provider by a name that holds the number of its private ABI.
add_library(urxe_entry MODULE entry/entry.cpp)
target_include_directories(urxe_entry PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
target_link_libraries(urxe_entry PRIVATE urxe)
target_link_options(urxe_entry PRIVATE LINKER:--as-needed)
set_target_properties(urxe_entry PROPERTIES OUTPUT_NAME urxe-rdmav34
                      LIBRARY_OUTPUT_DIRECTORY ${private_folder}
                      INSTALL_RPATH $ORIGIN/.. BUILD_WITH_INSTALL_RPATH ON)
file(MAKE_DIRECTORY ${private_folder})
set(abis 57 59 64 65)
foreach(abi RANGE 66 99)  # so that urxe is loaded, and can say that the release is too new
    list(APPEND abis ${abi})
endforeach()
foreach(abi IN LISTS abis)
    set(link ${private_folder}/liburxe-rdmav${abi}.so)
    file(CREATE_LINK liburxe-rdmav34.so ${link} SYMBOLIC)
    install(FILES ${link} DESTINATION lib/urxe)
endforeach()
