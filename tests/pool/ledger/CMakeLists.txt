urxe_add_suite(ledger urxe_pool Threads::Threads LABELS threads)
