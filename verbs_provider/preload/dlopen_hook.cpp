// With RTLD_DEEPBIND, a library and those that it brings along would call libc past the shim. Their
// calls of what the shim defines are bound in the ordinary way; all others stay as deep as asked.
#include "verbs_provider/preload/libc.h"
#include "verbs_provider/preload/rebind.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <utility>

namespace urxe::preload {
namespace {

using PathBuffer = std::array<char, PATH_MAX>;

// For glibc, this is a handle too.
void* object_at(const void* address) {
    Dl_info info{};
    void* object = nullptr;
    ::dladdr1(address, &info, &object, RTLD_DL_LINKMAP);
    return object;
}

// The folders in which the loader looks on behalf of an object, in order.
class SearchPath {
public:
    explicit SearchPath(void* object) {
        Dl_serinfo sizes{};
        if (object != nullptr && ::dlinfo(object, RTLD_DI_SERINFOSIZE, &sizes) == 0) {
            folders_ = static_cast<Dl_serinfo*>(std::malloc(sizes.dls_size));
        }
        if (folders_ != nullptr) {
            *folders_ = sizes;
            ::dlinfo(object, RTLD_DI_SERINFO, folders_);
        }
    }
    SearchPath(const SearchPath&) = delete;
    SearchPath& operator=(const SearchPath&) = delete;
    ~SearchPath() { std::free(folders_); }

    [[nodiscard]] unsigned size() const { return folders_ != nullptr ? folders_->dls_cnt : 0; }
    const char* operator[](unsigned index) const { return folders_->dls_serpath[index].dls_name; }

private:
    Dl_serinfo* folders_ = nullptr;
};

// The loader will search on behalf of the shim, so this looks where only the caller would.
const char* locate(const char* name, const void* caller, PathBuffer& path) {
    const SearchPath theirs(object_at(caller));
    const SearchPath ours(object_at(&next));
    unsigned end = std::strchr(name, '/') == nullptr ? theirs.size() : 0;
    for (unsigned own = ours.size();
         end > 0 && own > 0 && std::strcmp(theirs[end - 1], ours[own - 1]) == 0; --own) {
        --end;
    }
    for (unsigned index = 0; index < end; ++index) {
        std::snprintf(path.data(), path.size(), "%s/%s", theirs[index], name);
        if (next.access(path.data(), F_OK) == 0) {
            return path.data();
        }
    }
    return name;
}

// A new reference to the library that was loaded after this one, or null.
void* open_following(void* library, PathBuffer& path) {
    struct Step {
        link_map* object;
        PathBuffer& path;
    } step = {nullptr, path};
    ::dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&step.object));
    // Only for the lock on the list.
    ::dl_iterate_phdr(
        [](dl_phdr_info*, std::size_t, void* argument) {
            const auto& [object, name] = *static_cast<Step*>(argument);
            std::snprintf(name.data(), name.size(), "%s",
                          object->l_next != nullptr ? object->l_next->l_name : "");
            return 1;
        },
        &step);
    return path[0] != '\0' ? next.dlopen(path.data(), RTLD_LAZY | RTLD_NOLOAD) : nullptr;
}

struct Scopes {
    void* shim;
    void* deep;
};

bool is_allocator_hook(std::string_view name) {
    return name == "free" || name == "realloc" || name == "malloc_trim";
}

void* choose_hooked(const char* name, void* argument) {
    const auto [shim, deep] = *static_cast<Scopes*>(argument);
    // Its `malloc` stays libc's, so its `free` must not become another allocator's.
    if (is_allocator_hook(name) && ::dlsym(RTLD_DEFAULT, "malloc") != find_in_libc("malloc")) {
        return nullptr;
    }
    void* hook = ::dlsym(shim, name);
    void* plain = hook != nullptr ? find_in_libc(name) : nullptr;
    return hook != plain && ::dlsym(deep, name) == plain ? ::dlsym(RTLD_DEFAULT, name) : nullptr;
}

[[gnu::noinline]] void* open_deep(const char* name, int flags, const void* caller) {
    PathBuffer path{};
    if (void* loaded = next.dlopen(name, flags | RTLD_NOLOAD)) {
        return loaded;
    }
    void* library = next.dlopen(locate(name, caller, path), flags);
    if (library == nullptr) {
        return nullptr;
    }
    Dl_info self{};
    ::dladdr(&next, &self);
    Scopes scopes = {next.dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD), library};
    rebind(library, choose_hooked, &scopes);
    for (void* later = open_following(library, path); later != nullptr;) {
        rebind(later, choose_hooked, &scopes);
        ::dlclose(std::exchange(later, open_following(later, path)));
    }
    ::dlerror();  // forgets the symbols that were not found
    return library;
}

}  // namespace

// The loader tells by the return address whose search path and $ORIGIN apply. So the last call must
// be a jump, and this file is always optimised.
URXE_HOOK(void*, dlopen, (const char* name, int flags)) {
    if ((flags & RTLD_DEEPBIND) != 0 && name != nullptr && std::strchr(name, '$') == nullptr) {
        return open_deep(name, flags, __builtin_return_address(0));
    }
    return next.dlopen.get()(name, flags);
}

}  // namespace urxe::preload
