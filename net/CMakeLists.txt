urxe_add_layer(urxe_net)
# spdlog is compiled in and stays hidden, so that it cannot clash with a host program's own copy.
target_link_libraries(urxe_net PUBLIC urxe_rxe Threads::Threads PRIVATE spdlog::spdlog_header_only)
# In the folder's unit, it would draw the whole broker into liburxe.so.
set_source_files_properties(cm/service.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
