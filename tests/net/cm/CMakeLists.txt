urxe_add_suite(net_cm urxe_net)
