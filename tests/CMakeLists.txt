find_package(Catch2 REQUIRED)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    # It guesses that the reference which `must` takes out of a result points into that result.
    add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-dangling-reference>)
endif()

add_library(urxe_test_main OBJECT main.cpp)
target_link_libraries(urxe_test_main PUBLIC Catch2::Catch2)
target_compile_definitions(urxe_test_main PUBLIC URXE_CATCH_VERSION=${Catch2_VERSION_MAJOR})
target_compile_options(urxe_test_main PRIVATE -O0 -U_FORTIFY_SOURCE)
urxe_export_headers(urxe_test_main)

# What the tests labelled threads need, so that the TSan build can leave out the rest.
add_custom_target(threaded_tests)
add_dependencies(threaded_tests product e2e_programs)

# Builds the sources of this folder as the Catch2 program test_<name>, linked with the rest of the
# arguments. After the word LABELS come its ctest labels, if any: slow, interop, soak, threads, root.
# With the word ON_DEVICE it runs under `urxe run --private`, once for each link.
function(urxe_add_suite name)
    cmake_parse_arguments(PARSE_ARGV 1 suite ON_DEVICE "" LABELS)
    file(GLOB sources CONFIGURE_DEPENDS *.cpp)
    add_executable(test_${name} ${sources})
    urxe_unite(test_${name})
    set_target_properties(test_${name} PROPERTIES
                          RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
    # Optimising Catch2's macros takes far longer than it saves.
    target_compile_options(test_${name} PRIVATE -O0 -U_FORTIFY_SOURCE)
    target_link_libraries(test_${name} PRIVATE urxe_test_main ${suite_UNPARSED_ARGUMENTS})
    if(suite_ON_DEVICE)
        add_dependencies(test_${name} product)
        if(URXE_SANITIZE MATCHES "thread")
            # TSan ends a process that starts a thread after a fork from a threaded parent.
            set(filter "~[engine-in-child]")
        endif()
        foreach(link auto udp)
            add_test(NAME ${name}.${link} COMMAND urxe_command run --private --link ${link} --
                                                  $<TARGET_FILE:test_${name}> ${filter})
            list(APPEND tests ${name}.${link})
        endforeach()
    else()
        add_test(NAME ${name} COMMAND test_${name})
        set(tests ${name})
    endif()
    set_tests_properties(${tests} PROPERTIES LABELS "unit;${suite_LABELS}")
    if(threads IN_LIST suite_LABELS)
        add_dependencies(threaded_tests test_${name})
    endif()
endfunction()

file(GLOB_RECURSE lists CONFIGURE_DEPENDS */CMakeLists.txt)
list(REMOVE_ITEM lists ${CMAKE_CURRENT_LIST_FILE})
foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
endforeach()
