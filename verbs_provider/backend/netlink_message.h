// Takes a request for RDMA netlink apart, and puts the messages of its answer together.
#pragma once

#include "rxe/types.h"

#include <linux/netlink.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace urxe::provider {

class NetlinkRequest {
public:
    // `bytes` have at least a header.
    explicit NetlinkRequest(Bytes bytes);

    [[nodiscard]] const nlmsghdr& header() const { return header_; }
    [[nodiscard]] unsigned command() const;
    [[nodiscard]] bool is_dump() const { return (header_.nlmsg_flags & NLM_F_DUMP) == NLM_F_DUMP; }

    [[nodiscard]] std::optional<std::uint32_t> number(std::uint16_t type) const;
    [[nodiscard]] std::string text(std::uint16_t type) const;  // empty if there is none

private:
    [[nodiscard]] Bytes find(std::uint16_t type) const;

    nlmsghdr header_{};
    Bytes attributes_;
};

class NetlinkAttributes {
public:
    NetlinkAttributes& add(std::uint16_t type, Bytes value);
    NetlinkAttributes& add(std::uint16_t type, const std::string& text);
    NetlinkAttributes& add(std::uint16_t type, const NetlinkAttributes& nested);
    // Its width is part of the protocol.
    NetlinkAttributes& add(std::uint16_t type, std::unsigned_integral auto number) {
        return add(type, Bytes(std::as_bytes(std::span(&number, 1))));
    }
    NetlinkAttributes& append(const NetlinkAttributes& more);

    [[nodiscard]] Bytes bytes() const { return bytes_; }

private:
    std::vector<std::byte> bytes_;
};

using NetlinkMessages = std::vector<NetlinkAttributes>;

std::vector<std::byte> encode_messages(const NetlinkRequest& request,
                                       const NetlinkMessages& messages);
// What the kernel sends last: the end of a dump, an error, or an acknowledgement if one is wanted.
std::vector<std::byte> encode_ending(const NetlinkRequest& request, int error);

}  // namespace urxe::provider
