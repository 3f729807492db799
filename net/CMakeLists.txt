urxe_add_layer(urxe_net)
target_link_libraries(urxe_net PUBLIC urxe_rxe Threads::Threads PRIVATE urxe_spdlog)
