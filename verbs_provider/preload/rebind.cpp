#include "verbs_provider/preload/rebind.h"

#include "verbs_provider/preload/libc.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <utility>

namespace urxe::preload {
namespace {

class Imports {
public:
    explicit Imports(const link_map& library) : library_(library) {}

    void rebind(ChooseFunction choose, void* argument) const {
        const auto* symbols = table<Elf64_Sym>(DT_SYMTAB);
        for (const auto& relocations :
             {std::span(table<Elf64_Rela>(DT_JMPREL), value(DT_PLTRELSZ) / sizeof(Elf64_Rela)),
              std::span(table<Elf64_Rela>(DT_RELA), value(DT_RELASZ) / sizeof(Elf64_Rela))}) {
            for (const Elf64_Rela& relocation : relocations) {
                const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
                if (symbol.st_shndx != SHN_UNDEF || symbol.st_name == 0 ||
                    relocation.r_addend != 0) {
                    continue;
                }
                if (void* function = choose(table<char>(DT_STRTAB) + symbol.st_name, argument)) {
                    store(library_.l_addr + relocation.r_offset, function);
                }
            }
        }
    }

private:
    [[nodiscard]] Elf64_Xword value(Elf64_Sxword tag) const {
        const Elf64_Dyn* entry = library_.l_ld;
        while (entry->d_tag != tag && entry->d_tag != DT_NULL) {
            ++entry;
        }
        return entry->d_tag == tag ? entry->d_un.d_val : 0;
    }

    // The loader has made the address absolute, unless the section is read-only.
    template <class Entry>
    [[nodiscard]] const Entry* table(Elf64_Sxword tag) const {
        const Elf64_Addr address = value(tag);
        return reinterpret_cast<const Entry*>(address < library_.l_addr ? library_.l_addr + address
                                                                        : address);
    }

    // Whether the loader has taken the right to write this page away, after its relocations.
    static bool is_sealed(Elf64_Addr page, Elf64_Addr page_size) {
        std::pair range(page, page + page_size);
        const auto covers = [](dl_phdr_info* object, std::size_t, void* argument) {
            const auto [start, end] = *static_cast<decltype(range)*>(argument);
            return static_cast<int>(std::ranges::any_of(
                std::span(object->dlpi_phdr, object->dlpi_phnum), [&](const Elf64_Phdr& segment) {
                    const Elf64_Addr first = object->dlpi_addr + segment.p_vaddr;
                    return segment.p_type == PT_GNU_RELRO && first < end &&
                           end <= first + segment.p_memsz;
                }));
        };
        return ::dl_iterate_phdr(covers, &range) != 0;
    }

    static void store(Elf64_Addr slot, void* function) {
        const auto page_size = static_cast<Elf64_Addr>(::getpagesize());
        const Elf64_Addr start = slot & -page_size;
        void* page = reinterpret_cast<void*>(start);
        const bool was_sealed = is_sealed(start, page_size);
        if (*reinterpret_cast<void**>(slot) == function ||
            (was_sealed && next.mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0)) {
            return;
        }
        *reinterpret_cast<void**>(slot) = function;
        if (was_sealed) {
            next.mprotect(page, page_size, PROT_READ);
        }
    }

    const link_map& library_;
};

}  // namespace

void rebind(void* library, ChooseFunction choose, void* argument) {
    link_map* object = nullptr;
    if (::dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&object)) == 0) {
        Imports(*object).rebind(choose, argument);
    }
}

void* find_in_libc(const char* name) {
    void* libc = next.dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    return libc != nullptr ? ::dlsym(libc, name) : nullptr;
}

}  // namespace urxe::preload
