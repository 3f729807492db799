urxe_add_suite(udp urxe_net)
target_link_options(test_udp PRIVATE LINKER:--wrap=sendto)
