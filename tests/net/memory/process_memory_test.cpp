// The process's address space, by both ways of asking the kernel.
#include "net/memory/process_memory.h"

#include "net/os/mapping.h"
#include "tests/catch.h"

#include <sys/mman.h>

namespace urxe {
namespace {

using Lookup = ProcessMemory::Lookup;

// Every other page is read-only, which makes more mappings than one read of their list returns.
struct Pages {
    static constexpr std::size_t count = 400;

    Pages() {
        for (std::size_t index = 1; index < count; index += 2) {
            protect(index, PROT_READ);
        }
    }
    [[nodiscard]] std::byte* pointer(std::size_t index) const {
        return &mapping.bytes()[index * page];
    }
    [[nodiscard]] std::uintptr_t at(std::size_t index) const {
        return reinterpret_cast<std::uintptr_t>(pointer(index));
    }
    void protect(std::size_t index, int rights) const { mprotect(pointer(index), page, rights); }

    std::size_t page = static_cast<std::size_t>(getpagesize());
    Mapping mapping{{static_cast<std::byte*>(mmap(nullptr, count* page, PROT_READ | PROT_WRITE,
                                                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
                     count* page}};
};

TEST_CASE_METHOD(Pages, "A range passes only if each of its pages has the right") {
    ProcessMemory memory(GENERATE(Lookup::query, Lookup::text));
    CHECK(memory.check(at(0), count * page, false));
    CHECK(memory.check(at(count - 2), page, true));
    CHECK_FALSE(memory.check(at(count - 2), page + 1, true));
    protect(count - 1, PROT_NONE);
    CHECK_FALSE(memory.check(at(0), count * page, false));
}

TEST_CASE_METHOD(Pages, "A range with a hole, or beyond the address space, is refused") {
    ProcessMemory memory(GENERATE(Lookup::query, Lookup::text));
    munmap(pointer(7), page);
    const Status holed = memory.check(at(0), count * page, false);
    REQUIRE_FALSE(holed);
    CHECK(holed.error().code == EFAULT);
    CHECK_THAT(holed.error().reason, Contains(fmt::format("{:#x} is not mapped", at(7))));
    CHECK_FALSE(memory.check(0, 1, false));
    CHECK_FALSE(memory.check(at(0), ~std::uint64_t{0}, false));
    CHECK_FALSE(memory.check(~std::uintptr_t{0} - page, 1, false));
}

TEST_CASE("The part of a mapping that lies past the end of its file is refused") {
    ProcessMemory memory(GENERATE(Lookup::query, Lookup::text));
    const auto page = static_cast<std::size_t>(getpagesize());
    const Fd file = create_shared_memory("short", page).value();
    void* address = mmap(nullptr, 2 * page, PROT_READ, MAP_SHARED, file.get(), 0);
    const Mapping mapping({static_cast<std::byte*>(address), 2 * page});
    CHECK(memory.check(reinterpret_cast<std::uintptr_t>(address), page, false));
    CHECK_FALSE(memory.check(reinterpret_cast<std::uintptr_t>(address), page + 1, false));
}

TEST_CASE_METHOD(Pages, "A copy fails where a plain one would crash") {
    ProcessMemory memory;
    const std::vector source(100, std::byte{7});
    std::vector<std::byte> target(source.size());
    CHECK(memory.write(at(0), source));
    CHECK(memory.read(at(0), target));
    CHECK(target == source);
    CHECK_FALSE(memory.write(at(1) - 50, source));
    protect(1, PROT_NONE);
    CHECK_FALSE(memory.read(at(1) - 50, target));
}

}  // namespace
}  // namespace urxe
