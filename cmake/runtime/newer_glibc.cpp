// The functions of glibc 2.35 and 2.36 that GCC's static libraries call where they were built with
// those. Defined here, and hidden, they let what is built there run with glibc 2.34.
#include <dlfcn.h>
#include <link.h>
#include <sys/random.h>

#include <cstdint>
#include <cstdlib>
#include <span>

#if __GLIBC_PREREQ(2, 35)
namespace {

struct Search {
    std::uintptr_t address;
    void* frame_table = nullptr;
};

int search_object(dl_phdr_info* object, std::size_t /*size*/, void* argument) {
    Search& search = *static_cast<Search*>(argument);
    bool has_address = false;
    void* frame_table = nullptr;
    for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
        const std::uintptr_t start = object->dlpi_addr + segment.p_vaddr;
        if (segment.p_type == PT_LOAD && search.address - start < segment.p_memsz) {
            has_address = true;
        } else if (segment.p_type == PT_GNU_EH_FRAME) {
            frame_table = reinterpret_cast<void*>(start);
        }
    }
    if (has_address) {
        search.frame_table = frame_table;
    }
    return has_address ? 1 : 0;
}

}  // namespace

// For the unwinder, which reads only this one field of the result.
extern "C" int _dl_find_object(void* address, dl_find_object* result) noexcept {
    Search search{reinterpret_cast<std::uintptr_t>(address)};
    const bool is_found = ::dl_iterate_phdr(search_object, &search) != 0;
    *result = {.dlfo_eh_frame = search.frame_table};
    return is_found ? 0 : -1;
}
#endif

#if __GLIBC_PREREQ(2, 36)
// For std::random_device, on a processor that has no instruction for random numbers.
extern "C" std::uint32_t arc4random() noexcept {
    std::uint32_t number = 0;
    if (::getentropy(&number, sizeof number) != 0) {
        std::abort();  // as glibc's does: there is no way to report it
    }
    return number;
}
#endif
