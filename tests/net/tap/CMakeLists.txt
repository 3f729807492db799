urxe_add_suite(tap urxe_net)
