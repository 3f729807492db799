#include "verbs_provider/backend/netlink.h"

#include "verbs_provider/backend/devices.h"

#include <infiniband/verbs.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <rdma/rdma_user_cm.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>

namespace urxe::provider {
namespace {

using RawBytes = std::span<const std::byte>;

RawBytes raw_bytes(const std::string& text) {
    return std::as_bytes(std::span(text.c_str(), text.size() + 1));
}

template <std::integral Number>
RawBytes raw_bytes(const Number& number) {
    return std::as_bytes(std::span(&number, 1));
}

// Appends one message to an answer.
class NetlinkMessage {
public:
    NetlinkMessage(NetlinkAnswer& answer, const nlmsghdr& header, std::uint16_t flags)
        : bytes_(answer.messages), start_(bytes_.size()), header_(header) {
        header_.nlmsg_flags = flags;
        bytes_.resize(start_ + sizeof header_);
    }

    NetlinkMessage& attribute(std::uint16_t type, const auto& value) {
        const RawBytes bytes = raw_bytes(value);
        const nlattr head = {static_cast<std::uint16_t>(sizeof head + bytes.size()), type};
        return append(std::as_bytes(std::span(&head, 1))).append(bytes);
    }

    NetlinkMessage& append(RawBytes bytes) {
        bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
        bytes_.resize(NLA_ALIGN(bytes_.size()));
        header_.nlmsg_len = static_cast<std::uint32_t>(bytes_.size() - start_);
        std::memcpy(&bytes_[start_], &header_, sizeof header_);
        return *this;
    }

private:
    std::vector<std::byte>& bytes_;
    std::size_t start_;
    nlmsghdr header_;
};

bool has_attribute(RawBytes attributes, std::uint16_t type, const auto& value) {
    for (nlattr head{}; attributes.size() >= sizeof head;) {
        std::memcpy(&head, attributes.data(), sizeof head);
        if (head.nla_len < sizeof head || head.nla_len > attributes.size()) {
            break;
        }
        if (head.nla_type == type) {
            return std::ranges::equal(attributes.first(head.nla_len).subspan(sizeof head),
                                      raw_bytes(value));
        }
        attributes =
            attributes.subspan(std::min<std::size_t>(NLA_ALIGN(head.nla_len), attributes.size()));
    }
    return false;
}

NetlinkAnswer describe_devices(nlmsghdr request, bool kernel_has_rdma) {
    NetlinkAnswer answer;
    for (const auto& [options, info] : list_devices()) {
        NetlinkMessage(answer, request, NLM_F_MULTI)
            .attribute(RDMA_NLDEV_ATTR_DEV_INDEX, info.index)
            .attribute(RDMA_NLDEV_ATTR_DEV_NAME, info.name)
            .attribute(RDMA_NLDEV_ATTR_PORT_INDEX, std::uint32_t{1})  // the number of ports
            .attribute(RDMA_NLDEV_ATTR_NODE_GUID, info.guid)
            .attribute(RDMA_NLDEV_ATTR_DEV_NODE_TYPE, std::uint8_t{IBV_NODE_CA});
    }
    if (!kernel_has_rdma && !answer.messages.empty()) {
        request.nlmsg_type = NLMSG_DONE;
        NetlinkMessage(answer, request, NLM_F_MULTI).append(raw_bytes(0));
        answer.is_whole = true;
    }
    return answer;
}

NetlinkAnswer describe_node(const nlmsghdr& request, const std::string& name, std::uint64_t abi) {
    constexpr std::uint64_t null_device = 0x103;  // 1:3, which urxe's nodes look like
    NetlinkAnswer answer = {.is_whole = true};
    NetlinkMessage(answer, request, 0)
        .attribute(RDMA_NLDEV_ATTR_CHARDEV, null_device)
        .attribute(RDMA_NLDEV_ATTR_CHARDEV_ABI, abi)
        .attribute(RDMA_NLDEV_ATTR_CHARDEV_NAME, name);
    return answer;
}

// There is one rdma_cm node for all devices. urxe's passes the kernel's share on.
NetlinkAnswer find_node(const nlmsghdr& request, RawBytes attributes) {
    const std::string cm = "rdma_cm";
    for (const auto& [options, info] : list_devices()) {
        if (has_attribute(attributes, RDMA_NLDEV_ATTR_CHARDEV_TYPE, cm)) {
            return describe_node(request, cm, RDMA_USER_CM_ABI_VERSION);
        }
        if (has_attribute(attributes, RDMA_NLDEV_ATTR_CHARDEV_TYPE, std::string("uverbs")) &&
            has_attribute(attributes, RDMA_NLDEV_ATTR_DEV_INDEX, info.index)) {
            return describe_node(request, info.verbs_node, 1);
        }
    }
    return {};
}

// urxe reaches a region through the parent's own mapping, so a child may have copies of its pages.
// Told otherwise, libibverbs would take every page with a part of a region away from the child.
NetlinkAnswer describe_system(const nlmsghdr& request) {
    NetlinkAnswer answer = {.is_whole = true};
    NetlinkMessage(answer, request, 0).attribute(RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, std::uint8_t{1});
    return answer;
}

}  // namespace

NetlinkAnswer answer_netlink(RawBytes request, bool kernel_has_rdma) {
    nlmsghdr header{};
    std::memcpy(&header, request.data(), sizeof header);
    const bool is_dump = (header.nlmsg_flags & NLM_F_DUMP) == NLM_F_DUMP;
    switch (RDMA_NL_GET_OP(header.nlmsg_type)) {
        case RDMA_NLDEV_CMD_GET:
            return is_dump ? describe_devices(header, kernel_has_rdma) : NetlinkAnswer();
        case RDMA_NLDEV_CMD_GET_CHARDEV: return find_node(header, request.subspan(sizeof header));
        // A kernel with RDMA support answers this itself, for its own devices' sake.
        case RDMA_NLDEV_CMD_SYS_GET:
            return kernel_has_rdma ? NetlinkAnswer() : describe_system(header);
        default: return {};
    }
}

}  // namespace urxe::provider
