urxe_add_layer(urxe_base)
target_link_libraries(urxe_base PUBLIC fmt::fmt tl::expected Boost::headers)
