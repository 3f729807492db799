urxe_add_suite(tools urxe_tools)
