// The `urxe` command.
#include "tools/urxe/commands.h"

#include <cstdio>
#include <exception>

namespace urxe::cli {
namespace {

void add_commands(Command urxe) {
    add_run(urxe);
    add_cluster(urxe);
    add_env(urxe);
    add_doctor(urxe);
    add_status(urxe);
    add_why(urxe);
    add_stats(urxe);
    add_slabinfo(urxe);
    add_sysfs(urxe);
    add_cgroup(urxe);
    add_down(urxe);
    add_fault(urxe);
    add_broker(urxe);
}

}  // namespace
}  // namespace urxe::cli

int main(int argc, char** argv) {
    try {
        return urxe::cli::Command::run(argc, argv, URXE_VERSION, urxe::cli::add_commands);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "urxe: %s\n", error.what());
        return 1;
    }
}
