urxe_add_suite(shm urxe_net LABELS threads)
