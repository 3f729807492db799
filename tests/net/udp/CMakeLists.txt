urxe_add_suite(udp urxe_net)
