urxe_add_layer(urxe_rxe memory queue transport)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # Left alone, GCC zeroes each burst's header with `rep stos`, which is slow to start.
    set(zeroing -mmemset-strategy=vector_loop:256:noalign,libcall:-1:noalign)
    target_compile_options(urxe_rxe PRIVATE "$<$<CONFIG:Release>:${zeroing}>")
endif()
# Of libibverbs, this layer uses only the types in its public header.
target_include_directories(urxe_rxe SYSTEM PUBLIC ${ibverbs_INCLUDE_DIRS})
target_link_libraries(urxe_rxe PUBLIC urxe_pool PRIVATE PkgConfig::deflate)
urxe_inline_eagerly(urxe_rxe)
