urxe_add_suite(wire urxe_rxe)
# Traffic between two of the kernel's Soft-RoCE devices (Linux 6.12).
target_compile_definitions(test_wire PRIVATE URXE_CAPTURES="${CMAKE_CURRENT_SOURCE_DIR}/captures")
