#include "verbs_provider/verbs/gid_query.h"

#include "net/os/log.h"
#include "verbs_provider/trace/traced.h"
#include "verbs_provider/verbs/binding.h"

#include <rdma/ib_user_ioctl_cmds.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

namespace urxe::provider {
namespace {

// The attributes of an ioctl. A number is in the attribute itself, and an output is pointed to.
class IoctlAttributes {
public:
    explicit IoctlAttributes(ib_uverbs_ioctl_hdr& command)
        : all_(command.attrs, command.num_attrs) {}

    template <class Number>
    [[nodiscard]] Number number(std::uint16_t id) const {
        Number value = 0;
        if (const ib_uverbs_attr* attribute = find(id)) {
            std::memcpy(&value, &attribute->data, sizeof value);
        }
        return value;
    }

    // Zeroed. Empty if there is no such attribute.
    [[nodiscard]] std::span<std::byte> output(std::uint16_t id) const {
        ib_uverbs_attr* attribute = find(id);
        if (attribute == nullptr || attribute->data == 0) {
            return {};
        }
        attribute->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
        const std::span bytes(reinterpret_cast<std::byte*>(attribute->data), attribute->len);
        std::ranges::fill(bytes, std::byte{});
        return bytes;
    }

private:
    [[nodiscard]] ib_uverbs_attr* find(std::uint16_t id) const {
        const auto found = std::ranges::find(all_, id, &ib_uverbs_attr::attr_id);
        return found != all_.end() ? &*found : nullptr;
    }

    std::span<ib_uverbs_attr> all_;
};

// The program's structure may be another release's, and shorter or longer.
void copy_out(const auto& value, std::span<std::byte> output) {
    std::copy_n(reinterpret_cast<const std::byte*>(&value), std::min(sizeof value, output.size()),
                output.begin());
}

ibv_gid_entry describe_gid(const Port& port, std::uint32_t index) {
    ibv_gid_entry entry = {.gid = {},
                           .gid_index = index,
                           .port_num = port_number,
                           .gid_type = IBV_GID_TYPE_ROCE_V2,
                           .ndev_ifindex = port.gids[index].ifindex};
    std::ranges::copy(port.gids[index].gid.raw, entry.gid.raw);
    return entry;
}

Status query_gid_entry(const Port& port, const IoctlAttributes& attributes) {
    const auto number = attributes.number<std::uint64_t>(UVERBS_ATTR_QUERY_GID_ENTRY_PORT);
    const auto index = attributes.number<std::uint64_t>(UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX);
    if (attributes.number<std::uint32_t>(UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS) != 0) {
        return fail(EINVAL, "flags must be 0");
    }
    if (number != port_number) {
        return fail(EINVAL, "there is no port {}: the only one is port {}", number, port_number);
    }
    // Programs find the end of the table by reading until that fails, which is no mistake.
    if (index == gid_table_length) {
        log::info("ibv_query_gid: index {} is the end of the table", index);
        return Failure(Error{.code = EINVAL});
    }
    if (index > gid_table_length) {
        return fail(EINVAL, "index {} is outside the table, whose length is {}",
                    static_cast<std::int32_t>(index), gid_table_length);
    }
    if (index >= port.gids.size() || port.gids[index].gid.is_zero()) {
        return Failure(Error{.code = ENODATA});
    }
    copy_out(describe_gid(port, static_cast<std::uint32_t>(index)),
             attributes.output(UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY));
    return {};
}

Status query_gid_table(const Port& port, const IoctlAttributes& attributes) {
    const auto size = attributes.number<std::uint64_t>(UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE);
    if (size == 0 || attributes.number<std::uint32_t>(UVERBS_ATTR_QUERY_GID_TABLE_FLAGS) != 0) {
        return fail(EINVAL, "flags must be 0, and an entry must have a size");
    }
    const auto entries = attributes.output(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES);
    std::uint64_t count = 0;
    for (std::uint32_t index = 0; index < port.gids.size(); ++index) {
        if (port.gids[index].gid.is_zero()) {
            continue;
        }
        if (count == entries.size() / size) {
            return fail(EINVAL, "the table has more than max_entries, {}", count);
        }
        copy_out(describe_gid(port, index), entries.subspan(count++ * size, size));
    }
    copy_out(count, attributes.output(UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES));
    return {};
}

}  // namespace

Status answer_gid_query(ibv_context* context, ib_uverbs_ioctl_hdr& command) {
    const bool wants_table = command.method_id == UVERBS_METHOD_QUERY_GID_TABLE;
    if (context == nullptr || command.object_id != UVERBS_OBJECT_DEVICE ||
        (!wants_table && command.method_id != UVERBS_METHOD_QUERY_GID_ENTRY)) {
        return Failure(Error{.code = EPROTONOSUPPORT});
    }
    Status status = Binding::admit(*context).and_then([&] {
        const Engine::Guard guard(Binding::of(*context).engine());
        const Port& port = guard.device().port();
        const IoctlAttributes attributes(command);
        return wants_table ? query_gid_table(port, attributes) : query_gid_entry(port, attributes);
    });
    trace::note_call(wants_table ? "ibv_query_gid_table" : "ibv_query_gid", status, [&] {
        trace::Fields fields = {trace::field("context", context)};
        if (!wants_table) {
            fields.push_back(trace::field("index", IoctlAttributes(command).number<std::uint64_t>(
                                                       UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX)));
        }
        return fields;
    });
    if (!status && !status.error().reason.empty()) {
        log::warn("ibv_query_gid{}: {}", wants_table ? "_table" : "", status.error().reason);
    }
    return status;
}

}  // namespace urxe::provider
