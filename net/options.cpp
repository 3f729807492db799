#include "net/options.h"

#include <cstdlib>

namespace urxe {
namespace {

std::string variable(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

}  // namespace

Result<Options> Options::from_environment() {
    Options options;
    options.device.instance = variable("URXE_INSTANCE");
    options.device.netdev = variable("URXE_NETDEV");
    if (const std::string link = variable("URXE_LINK"); link == "udp") {
        options.device.link = LinkChoice::udp;
    } else if (!link.empty() && link != "auto") {
        return fail(EINVAL, "URXE_LINK is '{}'; set it to auto or udp", link);
    }
    options.cgroup = variable("URXE_CGROUP");
    options.fault = variable("URXE_FAULT");
    options.pcap = variable("URXE_PCAP");
    options.check = variable("URXE_CHECK") == "1";
    return options;
}

}  // namespace urxe
