#include "net/os/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

namespace urxe {

Result<Fd> create_shared_memory(const char* label, std::size_t size) {
    Fd memory(memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (!memory || ftruncate(memory.get(), static_cast<off_t>(size)) != 0 ||
        fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
        return fail_errno("cannot create shared memory");
    }
    return memory;
}

Result<Mapping> Mapping::of_shared_memory(const Fd& memory, std::size_t size) {
    if (struct stat status{};
        fstat(memory.get(), &status) != 0 || std::cmp_not_equal(status.st_size, size)) {
        return fail(EPROTO, "a descriptor is not sealed shared memory of {} bytes", size);
    }
    return of_part(memory, 0, size);
}

Result<Mapping> Mapping::of_part(const Fd& memory, std::uint64_t offset, std::size_t size) {
    struct stat status{};
    const int seals = fcntl(memory.get(), F_GET_SEALS);
    if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(memory.get(), &status) != 0 ||
        std::cmp_less(status.st_size, offset + size)) {
        return fail(EPROTO, "a descriptor is not sealed shared memory of {} bytes", offset + size);
    }
    void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(),
                         static_cast<off_t>(offset));
    if (address == MAP_FAILED) {
        return fail_errno("cannot map shared memory");
    }
    return Mapping({static_cast<std::byte*>(address), size});
}

Mapping::~Mapping() {
    if (!bytes_.empty()) {
        munmap(bytes_.data(), bytes_.size());
    }
}

}  // namespace urxe
