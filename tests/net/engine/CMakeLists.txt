urxe_add_suite(engine urxe_net urxe_sim LABELS threads)
add_dependencies(test_engine urxe_broker_program)
