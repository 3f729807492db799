urxe_add_suite(rxe_cm urxe_rxe)
target_compile_definitions(test_rxe_cm PRIVATE
                           URXE_CAPTURES="${PROJECT_SOURCE_DIR}/tests/rxe/wire/captures")
