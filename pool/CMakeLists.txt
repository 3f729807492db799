urxe_add_layer(urxe_pool)
target_link_libraries(urxe_pool PUBLIC urxe_base)
