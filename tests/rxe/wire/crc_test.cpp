#include "rxe/wire/crc.h"
#include "tests/catch.h"
#include "tests/rxe/wire/bursts.h"

namespace urxe::test {
namespace {

TEST_CASE("the CRC is the one of Ethernet and zlib") {
    CHECK(wire::crc32(0, std::as_bytes(std::span(std::string_view("123456789")))) == 0xcbf43926);
}

TEST_CASE("every method gives the portable one's CRC, and copies no more than it should") {
    const ByteVector data = random_bytes(5000);
    const std::vector<wire::CrcMethod> methods = wire::crc_methods();
    for (const wire::CrcMethod& method : methods) {
        for (std::uint32_t size = 0; size < 4200; size += size < 600 ? 1 : 152) {
            CAPTURE(&method - methods.data(), size);
            const Bytes bytes = Bytes(data).subspan(size % 37, size);
            const std::uint32_t expected = methods.back().compute(size, bytes);
            REQUIRE(method.compute(size, bytes) == expected);

            ByteVector target(size + 2, std::byte{0xaa});
            REQUIRE(method.copy(size, bytes, &target[1]) == expected);
            REQUIRE(std::ranges::equal(bytes, Bytes(target).subspan(1, size)));
            REQUIRE((target.front() == std::byte{0xaa} && target.back() == std::byte{0xaa}));
        }
    }
}

}  // namespace
}  // namespace urxe::test
