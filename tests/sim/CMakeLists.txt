# Devices on a simulated network, for the tests of rxe/ and the fuzzers.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(urxe_sim STATIC ${sources})
urxe_unite(urxe_sim)
target_include_directories(urxe_sim PUBLIC
                           $<TARGET_PROPERTY:urxe_test_main,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(urxe_sim PUBLIC urxe_rxe)
