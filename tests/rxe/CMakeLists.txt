urxe_add_suite(objects urxe_sim)
