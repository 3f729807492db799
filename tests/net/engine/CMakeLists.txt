urxe_add_suite(engine urxe_net LABELS threads)
add_dependencies(test_engine urxe_broker_program)
