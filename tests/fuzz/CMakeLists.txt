# Each fuzzer is one function. With the preset `fuzz`, libFuzzer drives it for ten minutes; in
# every other build, replay.cpp feeds it the inputs under corpus/.
add_library(urxe_fuzz_scenes STATIC broker_scene.cpp cm_scene.cpp victim.cpp)
target_link_libraries(urxe_fuzz_scenes PUBLIC urxe_sim urxe_broker)
add_library(urxe_fuzz_replay OBJECT replay.cpp)
add_custom_target(fuzzers)

# A step of these takes some 20 bytes. Short scripts run faster, and a mutation counts for more.
set(short_scripts packets ring)

foreach(name broker_messages broker_requests cm_commands cm_mads packets ring specs)
    set(corpus ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
    add_executable(fuzz_${name} ${name}.cpp)
    add_dependencies(fuzzers fuzz_${name})
    set_target_properties(fuzz_${name} PROPERTIES
                          RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
    target_link_libraries(fuzz_${name} PRIVATE urxe_fuzz_scenes)
    if(URXE_FUZZ)
        # New inputs go to the first folder, and failing ones beside it.
        file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name})
        target_sources(fuzz_${name} PRIVATE sanitizer_options.cpp)
        target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
        set(length 1024)
        if(name IN_LIST short_scripts)
            set(length 256)
        endif()
        add_test(NAME fuzz_${name} COMMAND fuzz_${name} -max_total_time=600 -timeout=10
                                           -max_len=${length} -len_control=0 ${name} ${corpus})
        set_tests_properties(fuzz_${name} PROPERTIES LABELS fuzz)
    else()
        target_link_libraries(fuzz_${name} PRIVATE urxe_fuzz_replay)
        add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${corpus})
        set_tests_properties(fuzz_${name} PROPERTIES LABELS unit)
    endif()
endforeach()
target_link_libraries(fuzz_specs PRIVATE urxe_tools)
