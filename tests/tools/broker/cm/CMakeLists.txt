urxe_add_suite(broker_cm urxe_broker)
