// `urxe cluster`: runs a command beside several hosts, on a part of 127.0.0.0/8 of their own.
#include "net/control/address.h"
#include "net/os/fd.h"
#include "tools/urxe/commands.h"
#include "tools/urxe/launch/flags.h"
#include "tools/urxe/launch/job.h"

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <random>

namespace urxe::cli {
namespace {

constexpr unsigned max_hosts = 254;

struct ClusterArguments {
    std::string hosts;
    Flags flags;
    std::vector<std::string> words;
    Fd claim;  // the socket of `claim_network`; the keepers inherit it, and so keep the claim
};

Result<unsigned> parse_host_count(std::string_view text) {
    unsigned count = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
    if (error != std::errc() || end != text.end() || count == 0 || count > max_hosts) {
        return fail(EINVAL, "--hosts: '{}' is not a number from 1 to {}", text, max_hosts);
    }
    return count;
}

// Reserves the network against all users, by binding an abstract socket that is named for it.
bool claim_network(const Fd& socket, const std::string& network) {
    const std::string name = "urxe-cluster/" + network;
    sockaddr_un address{.sun_family = AF_UNIX};
    name.copy(&address.sun_path[1], name.size());
    const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
    return ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0;
}

// Such as "127.83.5.". People pick their own addresses from 127.0.0.0/16, so that is left out.
Result<std::string> find_free_network(const Fd& claim) {
    const std::vector<broker::RunningBroker> running = broker::running_brokers();
    std::random_device random;
    for (int attempt = 0; attempt < 1000; ++attempt) {
        std::string network = fmt::format("127.{}.{}.", 1 + (random() % 254), random() % 256);
        const auto is_on_it = [&](const broker::RunningBroker& other) {
            return other.instance.find(instance_on("", network)) != std::string::npos;
        };
        if (std::ranges::none_of(running, is_on_it) && claim_network(claim, network)) {
            return network;
        }
    }
    return fail_errno("cannot find free addresses for the cluster");
}

Result<Job> plan_cluster(ClusterArguments& arguments) {
    Result<unsigned> count = parse_host_count(arguments.hosts);
    URXE_TRY(count);
    if (arguments.flags.names_devices()) {
        return fail(EINVAL,
                    "a cluster chooses its own addresses; give --address or --netdev to a `urxe "
                    "run` inside it");
    }
    auto settings = arguments.flags.resolve();
    URXE_TRY(settings);
    settings->options.device.netdev.clear();
    settings->options.device.address.clear();
    URXE_TRY(prepare(*settings));
    arguments.claim = Fd(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    Result<std::string> network = find_free_network(arguments.claim);
    URXE_TRY(network);

    Job job{.settings = *settings, .words = arguments.words};
    std::string addresses;
    for (unsigned number = 1; number <= *count; ++number) {
        Options host = settings->options;
        host.device.address = *network + std::to_string(number);
        addresses += (addresses.empty() ? "" : " ") + host.device.address;
        auto devices = host.for_each_device();
        URXE_TRY(devices);
        job.devices.push_back(devices->front());
    }
    job.variables = [addresses](const Settings& final_settings) {
        Variables variables = option_variables(final_settings);
        variables.push_back({hosts_variable, addresses});
        variables.push_back({whole_cluster_variable, "1"});
        return variables;
    };
    return job;
}

}  // namespace

void add_cluster(Command urxe) {
    auto arguments = std::make_shared<ClusterArguments>();
    Command command =
        urxe.add("cluster", "Run a command beside several hosts, listed in URXE_HOSTS");
    command.required("--hosts N", arguments->hosts, "How many hosts to bring up");
    arguments->flags.add_to(command);
    command
        .command_line(arguments->words, "The command; in it, `urxe run --address IP` picks a host")
        .action([arguments] { return run_job(plan_cluster(*arguments)); });
}

}  // namespace urxe::cli
