urxe_add_suite(memory urxe_net LABELS threads)
