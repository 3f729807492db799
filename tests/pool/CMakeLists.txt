urxe_add_suite(pool urxe_pool)
