urxe_add_layer(urxe_rxe memory queue transport)
# Of libibverbs, this layer uses only the types in its public header.
target_include_directories(urxe_rxe SYSTEM PUBLIC ${ibverbs_INCLUDE_DIRS})
target_link_libraries(urxe_rxe PUBLIC urxe_pool PRIVATE urxe_deflate)
