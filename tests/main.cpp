#define CATCH_CONFIG_RUNNER  // version 2 then compiles itself into this file
#include "tests/catch.h"

#if URXE_CATCH_VERSION > 2
#include <catch2/catch_session.hpp>
#endif

int main(int count, char** arguments) {
    return Catch::Session().run(count, arguments);
}
