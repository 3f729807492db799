urxe_add_suite(verbs PkgConfig::ibverbs Threads::Threads urxe LABELS threads ON_DEVICE)
target_compile_definitions(test_verbs PRIVATE URXE_COMMAND="$<TARGET_FILE:urxe_command>")
