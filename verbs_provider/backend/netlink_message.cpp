#include "verbs_provider/backend/netlink_message.h"

#include <rdma/rdma_netlink.h>

#include <algorithm>
#include <cstring>

namespace urxe::provider {
namespace {

void append_with_head(std::vector<std::byte>& bytes, const auto& head, Bytes body) {
    const std::size_t start = bytes.size();
    bytes.resize(start + NLA_ALIGN(sizeof head + body.size()));
    std::memcpy(&bytes[start], &head, sizeof head);
    std::ranges::copy(body, bytes.data() + start + sizeof head);
}

void append_message(std::vector<std::byte>& bytes, const NetlinkRequest& request,
                    std::uint16_t type, Bytes body) {
    nlmsghdr header = request.header();
    header.nlmsg_len = static_cast<std::uint32_t>(sizeof header + body.size());
    header.nlmsg_type = type;
    header.nlmsg_flags = request.is_dump() ? NLM_F_MULTI : 0;
    if (type == NLMSG_ERROR) {
        header.nlmsg_flags = NLM_F_CAPPED;  // it quotes only the request's header
    }
    append_with_head(bytes, header, body);
}

}  // namespace

NetlinkRequest::NetlinkRequest(Bytes bytes) : attributes_(bytes.subspan(sizeof header_)) {
    std::memcpy(&header_, bytes.data(), sizeof header_);
}

unsigned NetlinkRequest::command() const {
    return RDMA_NL_GET_OP(header_.nlmsg_type);
}

Bytes NetlinkRequest::find(std::uint16_t type) const {
    nlattr head{};
    for (Bytes rest = attributes_; rest.size() >= sizeof head;) {
        std::memcpy(&head, rest.data(), sizeof head);
        if (head.nla_len < sizeof head || head.nla_len > rest.size()) {
            break;
        }
        if (head.nla_type == type) {
            return rest.first(head.nla_len).subspan(sizeof head);
        }
        rest = rest.subspan(std::min<std::size_t>(NLA_ALIGN(head.nla_len), rest.size()));
    }
    return {};
}

std::optional<std::uint32_t> NetlinkRequest::number(std::uint16_t type) const {
    const Bytes bytes = find(type);
    std::uint32_t value = 0;
    if (bytes.size() != sizeof value) {
        return std::nullopt;
    }
    std::memcpy(&value, bytes.data(), sizeof value);
    return value;
}

std::string NetlinkRequest::text(std::uint16_t type) const {
    const Bytes bytes = find(type);
    const auto* start = reinterpret_cast<const char*>(bytes.data());
    return {start, std::find(start, start + bytes.size(), '\0')};
}

NetlinkAttributes& NetlinkAttributes::add(std::uint16_t type, Bytes value) {
    const nlattr head = {static_cast<std::uint16_t>(sizeof head + value.size()), type};
    append_with_head(bytes_, head, value);
    return *this;
}

NetlinkAttributes& NetlinkAttributes::add(std::uint16_t type, const std::string& text) {
    return add(type, std::as_bytes(std::span(text.c_str(), text.size() + 1)));
}

NetlinkAttributes& NetlinkAttributes::add(std::uint16_t type, const NetlinkAttributes& nested) {
    return add(type, nested.bytes());
}

NetlinkAttributes& NetlinkAttributes::append(const NetlinkAttributes& more) {
    bytes_.insert(bytes_.end(), more.bytes_.begin(), more.bytes_.end());
    return *this;
}

std::vector<std::byte> encode_messages(const NetlinkRequest& request,
                                       const NetlinkMessages& messages) {
    std::vector<std::byte> bytes;
    for (const NetlinkAttributes& message : messages) {
        append_message(bytes, request, request.header().nlmsg_type, message.bytes());
    }
    return bytes;
}

std::vector<std::byte> encode_ending(const NetlinkRequest& request, int error) {
    std::vector<std::byte> bytes;
    const nlmsgerr outcome = {-error, request.header()};
    if (error == 0 && request.is_dump()) {
        append_message(bytes, request, NLMSG_DONE, std::as_bytes(std::span(&outcome.error, 1)));
    } else if (error != 0 || (request.header().nlmsg_flags & NLM_F_ACK) != 0) {
        append_message(bytes, request, NLMSG_ERROR, std::as_bytes(std::span(&outcome, 1)));
    }
    return bytes;
}

}  // namespace urxe::provider
