urxe_add_suite(broker urxe_net)
add_dependencies(test_broker urxe_command)
