urxe_add_layer(urxe_base)
target_link_libraries(urxe_base PUBLIC fmt::fmt-header-only tl::expected urxe_boost)
