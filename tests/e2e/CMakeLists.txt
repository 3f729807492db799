# End-to-end tests: each test_<name>.py is the ctest test e2e.<name>. A line "# labels: slow root"
# in a module gives it ctest labels. Those labelled sanitize run in the ASan build too, and those
# labelled threads in the TSan build.
find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

# Each programs/<name>.c is an ordinary verbs program, built as tests/bin/<name>. So is each example.
add_custom_target(e2e_programs)
file(GLOB sources CONFIGURE_DEPENDS programs/*.c programs/*.cpp ${PROJECT_SOURCE_DIR}/examples/*.c)
foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    add_executable(e2e_${name} ${source})
    set_target_properties(e2e_${name} PROPERTIES OUTPUT_NAME ${name}
                          RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
    target_compile_definitions(e2e_${name} PRIVATE _GNU_SOURCE)
    target_compile_options(e2e_${name} PRIVATE -g)  # for --check to name their lines
    target_link_libraries(e2e_${name} PRIVATE PkgConfig::ibverbs PkgConfig::rdmacm Threads::Threads)
    file(STRINGS ${source} uses_extras REGEX "#include <urxe/urxedv.h>")
    if(uses_extras)
        target_link_libraries(e2e_${name} PRIVATE urxe)
    endif()
    add_dependencies(e2e_programs e2e_${name})
endforeach()
target_link_libraries(e2e_own_runtime PRIVATE fmt::fmt)

# Each libraries/<name>.c is built as tests/lib/lib<name>.so.
set(library_folder ${PROJECT_BINARY_DIR}/tests/lib)
foreach(name buffer no_sockets plugin)
    add_library(e2e_${name} MODULE libraries/${name}.c)
    set_target_properties(e2e_${name} PROPERTIES OUTPUT_NAME ${name} C_VISIBILITY_PRESET default
                          LIBRARY_OUTPUT_DIRECTORY ${library_folder})
    target_compile_definitions(e2e_${name} PRIVATE _GNU_SOURCE)
    add_dependencies(e2e_programs e2e_${name})
endforeach()
set_target_properties(e2e_pinned_blocks PROPERTIES BUILD_RPATH ${library_folder})
target_compile_options(e2e_plugin PRIVATE -fsemantic-interposition)
target_link_libraries(e2e_plugin PRIVATE PkgConfig::ibverbs PkgConfig::rdmacm)
set_target_properties(e2e_loader PROPERTIES LINK_LIBRARIES "${CMAKE_DL_LIBS}" ENABLE_EXPORTS ON
                      C_VISIBILITY_PRESET default BUILD_RPATH ${library_folder})

# A sanitized liburxe.so can enter an ordinary program only if the runtime is there from the start.
set(runtime "")
if(URXE_SANITIZE MATCHES "address")
    set(runtime libasan.so)
elseif(URXE_SANITIZE MATCHES "thread")
    set(runtime libtsan.so)
endif()
if(runtime)
    execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=${runtime}
                    OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()

set(variables URXE_TEST_BUILD=${PROJECT_BINARY_DIR} URXE_TEST_RUNTIME=${runtime}
              URXE_TEST_DEFLATE=${deflate_library})

file(GLOB modules CONFIGURE_DEPENDS test_*.py)
foreach(module IN LISTS modules)
    cmake_path(GET module STEM stem)
    string(REGEX REPLACE "^test_" "e2e." name ${stem})
    file(STRINGS ${module} labels REGEX "^# labels: " LIMIT_COUNT 1)
    string(REPLACE "# labels: " "" labels "${labels}")
    separate_arguments(labels)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${module})

    add_test(NAME ${name} COMMAND Python3::Interpreter -B -m unittest -v ${stem}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES LABELS "e2e;${labels}" ENVIRONMENT "${variables}")
endforeach()
