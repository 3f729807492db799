urxe_add_suite(transport urxe_sim)

add_test(NAME model_soak COMMAND test_transport [model])
set_tests_properties(model_soak PROPERTIES LABELS soak ENVIRONMENT URXE_TEST_SEEDS=100000)
