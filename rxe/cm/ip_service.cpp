#include "rxe/cm/ip_service.h"

#include "rxe/cm/fields.h"

namespace urxe::cm {
namespace {

constexpr Field major_version_field{0, 0, 4};
constexpr Field ip_version_field{1, 0, 4};
constexpr Field port_field{2, 0, 16};
constexpr unsigned source_offset = 4;
constexpr unsigned destination_offset = 20;

// An IPv4 address has zeros before it, not the prefix that it has in a GID.
Gid read_address(const Reader& reader, unsigned offset, bool ipv4) {
    Gid gid;
    reader.copy(offset, gid.raw);
    return ipv4 ? Gid::from_ipv4(gid.ipv4()) : gid;
}

void write_address(const Writer& writer, unsigned offset, Gid gid) {
    if (gid.is_ipv4()) {
        gid.raw[10] = gid.raw[11] = 0;
    }
    writer.copy(offset, gid.raw);
}

}  // namespace

std::optional<ServicePort> ServicePort::from_id(std::uint64_t service_id) {
    if (service_id >> 32 != 0) {
        return std::nullopt;
    }
    return ServicePort{.space = static_cast<std::uint16_t>(service_id >> 16),
                       .port = static_cast<std::uint16_t>(service_id)};
}

std::optional<IpHeader> IpHeader::read(Bytes private_data) {
    const Reader reader(private_data);
    unsigned major_version = 0;
    unsigned ip_version = 0;
    reader(major_version_field, major_version);
    reader(ip_version_field, ip_version);
    if (major_version != 0 || (ip_version != 4 && ip_version != 6)) {
        return std::nullopt;
    }
    IpHeader header{.source = read_address(reader, source_offset, ip_version == 4),
                    .destination = read_address(reader, destination_offset, ip_version == 4)};
    reader(port_field, header.source_port);
    return header;
}

void IpHeader::write(MutableBytes private_data) const {
    const Writer writer(private_data);
    writer(ip_version_field, source.is_ipv4() ? 4 : 6);
    writer(port_field, source_port);
    write_address(writer, source_offset, source);
    write_address(writer, destination_offset, destination);
}

}  // namespace urxe::cm
