urxe_add_layer(urxe_net)
# spdlog is compiled in and stays hidden, so that it cannot clash with a host program's own copy.
target_link_libraries(urxe_net PUBLIC urxe_rxe Threads::Threads PRIVATE spdlog::spdlog_header_only)
