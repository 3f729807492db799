file(GLOB_RECURSE sources CONFIGURE_DEPENDS urxe/*.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")

# All of the command but main(), so that tests can link it.
add_library(urxe_tools STATIC ${sources})
urxe_unite(urxe_tools)
urxe_export_headers(urxe_tools)
target_link_libraries(urxe_tools PUBLIC urxe_net
                      PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json urxe_toml)

add_executable(urxe_command urxe/main.cpp)
target_link_libraries(urxe_command PRIVATE urxe_tools)
target_compile_definitions(urxe_command PRIVATE URXE_VERSION="${PROJECT_VERSION}")
set_target_properties(urxe_command PROPERTIES OUTPUT_NAME urxe)

# All of the broker but main(). The library does not link it, and so cannot include its headers.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS broker/*.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(urxe_broker STATIC ${sources})
urxe_unite(urxe_broker)
urxe_export_headers(urxe_broker)
target_link_libraries(urxe_broker PUBLIC urxe_net)

add_executable(urxe_broker_program broker/main.cpp)
target_link_libraries(urxe_broker_program PRIVATE urxe_broker)
set_target_properties(urxe_broker_program PROPERTIES OUTPUT_NAME urxe-broker
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/urxe)

# The programs that tools/bench runs besides perftest and ucx_perftest.
set(probes peers_probe ping_probe progress_probe slow_link tcp_probe threads_probe turns_probe
           verbs_probe)
foreach(program udp_ceiling ${probes})
    add_executable(${program} benchmark/${program}.cpp)
    urxe_export_headers(${program})
    set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
endforeach()
target_link_libraries(udp_ceiling PRIVATE urxe_net)
foreach(probe IN LISTS probes)
    target_link_libraries(${probe} PRIVATE fmt::fmt-header-only PkgConfig::ibverbs Threads::Threads)
endforeach()
set_target_properties(turns_probe PROPERTIES ENABLE_EXPORTS ON)  # its own clock

# A program apart, so that `urxe` and its broker start without libibverbs.
add_executable(urxe_loopback loopback/main.cpp)
target_link_libraries(urxe_loopback PRIVATE urxe_net PkgConfig::ibverbs)
set_target_properties(urxe_loopback PROPERTIES OUTPUT_NAME loopback
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/urxe)
