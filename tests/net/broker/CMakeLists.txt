urxe_add_suite(broker urxe_net LABELS threads)
add_dependencies(test_broker urxe_command)
