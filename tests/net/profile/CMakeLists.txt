urxe_add_suite(profile urxe_net)
