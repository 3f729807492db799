urxe_add_suite(rxe_cm urxe_rxe)
