#include "tools/broker/upper_interfaces.h"

#include "net/os/fd.h"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

namespace urxe::broker {
namespace {

// The fixed part at the start of a netlink message or attribute.
template <class Head>
Head head_of(std::string_view bytes) {
    Head head{};
    bytes.copy(reinterpret_cast<char*>(&head), sizeof head);
    return head;
}

// Removes a message or an attribute of this length from `bytes`, and returns what follows its head.
std::string_view take_item(std::string_view& bytes, std::size_t length, std::size_t head_size) {
    const std::string_view item = bytes.substr(0, std::max(length, head_size));
    bytes.remove_prefix(std::min<std::size_t>(NLMSG_ALIGN(item.size()), bytes.size()));
    return item.substr(std::min(head_size, item.size()));
}

std::optional<std::string_view> find_attribute(std::string_view attributes, unsigned type) {
    while (!attributes.empty()) {
        const auto head = head_of<rtattr>(attributes);
        const std::string_view value = take_item(attributes, head.rta_len, sizeof head);
        if ((head.rta_type & NLA_TYPE_MASK) == type) {
            return value;
        }
    }
    return std::nullopt;
}

// A veth names its peer in the same way, and a container's macvlan an interface of its host.
std::optional<std::uint32_t> lower_interface(std::string_view attributes) {
    const auto lower = find_attribute(attributes, IFLA_LINK);
    std::string_view kind =
        find_attribute(find_attribute(attributes, IFLA_LINKINFO).value_or(""), IFLA_INFO_KIND)
            .value_or("");
    kind = kind.substr(0, kind.find('\0'));
    if (!lower || (kind != "vlan" && kind != "macvlan") ||
        find_attribute(attributes, IFLA_LINK_NETNSID)) {
        return std::nullopt;
    }
    return head_of<std::uint32_t>(*lower);
}

// From each interface to those directly on it.
std::multimap<std::uint32_t, std::uint32_t> read_stacking() {
    struct Request {
        nlmsghdr header;
        ifinfomsg link;
    };
    const Request request{.header = {.nlmsg_len = sizeof(Request),
                                     .nlmsg_type = RTM_GETLINK,
                                     .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP}};
    const Fd route(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
    std::multimap<std::uint32_t, std::uint32_t> stacking;
    std::vector<char> buffer(std::size_t{64} * 1024);
    ssize_t size = send(route.get(), &request, sizeof request, 0);
    while (size > 0 && (size = recv(route.get(), buffer.data(), buffer.size(), 0)) > 0) {
        for (std::string_view messages(buffer.data(), size); !messages.empty();) {
            const auto header = head_of<nlmsghdr>(messages);
            std::string_view body = take_item(messages, header.nlmsg_len, sizeof header);
            if (header.nlmsg_type != RTM_NEWLINK) {
                return stacking;
            }
            const auto link = head_of<ifinfomsg>(body);
            take_item(body, sizeof link, sizeof link);
            if (const auto lower = lower_interface(body)) {
                stacking.emplace(*lower, link.ifi_index);
            }
        }
    }
    return stacking;
}

}  // namespace

std::set<std::uint32_t> interfaces_above(std::uint32_t ifindex) {
    const auto stacking = read_stacking();
    std::set<std::uint32_t> above;
    for (std::vector<std::uint32_t> open = {ifindex}; !open.empty();) {
        auto [entry, end] = stacking.equal_range(open.back());
        for (open.pop_back(); entry != end; ++entry) {
            if (above.insert(entry->second).second) {
                open.push_back(entry->second);
            }
        }
    }
    return above;
}

}  // namespace urxe::broker
