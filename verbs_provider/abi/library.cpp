#include "verbs_provider/abi/library.h"

#include "net/control/options.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

namespace urxe::abi {

// One copy of libibverbs. It stays loaded, and this is never freed.
struct Library {
    const link_map* object = nullptr;
    int release = 0;
    std::size_t late_builders = 0;  // after wr_abort in ibv_qp_ex: 1 in rdma-core 44, then 2
    void* (*init_and_alloc_context)(ibv_device* device, int cmd_fd, std::size_t size, void* offset,
                                    std::uint32_t driver_id) = nullptr;
    void (*set_ops)(void* context, const OpTable::Slots* ops) = nullptr;
    void (*uninit_context)(void* context) = nullptr;
    const Library* older = nullptr;
};

namespace {

Failure unknown(std::string_view part) {
    return fail(ENOSYS, "this libibverbs has an unknown {}; urxe works with rdma-core {} to {}",
                part, oldest_rdma_core, newest_rdma_core);
}

struct Release {
    const char* register_driver;  // ends in the number of the private ABI
    const char* marker;           // a symbol that tells layouts with one number apart
    int first;
};

// Newest first.
constexpr std::array releases = {
    Release{"verbs_register_driver_65", nullptr, 65},
    Release{"verbs_register_driver_64", nullptr, 64},
    Release{"verbs_register_driver_59", "ibv_query_port_speed", 62},
    Release{"verbs_register_driver_59", nullptr, 59},
    Release{"verbs_register_driver_57", nullptr, 57},
    Release{"verbs_register_driver_34", "ibv_query_qp_data_in_order", oldest_rdma_core},
};

std::atomic<const Library*> newest_library;

const Library* find_library(const Library* list, const link_map* object) {
    while (list != nullptr && list->object != object) {
        list = list->older;
    }
    return list;
}

// The paths of the loaded libraries whose file names start with `start`.
std::vector<std::string> find_loaded(std::string_view start) {
    constexpr std::size_t most = 16;
    struct Search {
        std::string_view start;
        std::vector<const char*> paths;
    } search{start};
    search.paths.reserve(most);  // nothing may be thrown under the loader's lock
    ::dl_iterate_phdr(
        [](dl_phdr_info* object, std::size_t, void* argument) {
            auto& wanted = *static_cast<Search*>(argument);
            const std::string_view path = object->dlpi_name;
            if (path.substr(path.rfind('/') + 1).starts_with(wanted.start)) {
                wanted.paths.push_back(object->dlpi_name);
            }
            return static_cast<int>(wanted.paths.size() == most);
        },
        &search);
    return {search.paths.begin(), search.paths.end()};
}

// libibverbs has loaded the provider by a name that ends in the number of its private ABI, which is
// that of the release which last changed it.
Failure refuse_release() {
    constexpr std::string_view stem = "liburxe-rdmav";
    for (const std::string& path : find_loaded(stem)) {
        if (const int number = std::atoi(&path[path.rfind(stem) + stem.size()]);
            number > newest_rdma_core) {
            return fail(
                ENOSYS,
                "rdma-core {} or later is too new for this urxe, which works with {} to {}; "
                "upgrade urxe, or give the program an older libibverbs",
                number, oldest_rdma_core, newest_rdma_core);
        }
    }
    return unknown("private ABI");
}

template <class Function>
bool find_symbol(void* handle, const char* name, Function*& function) {
    function = reinterpret_cast<Function*>(::dlsym(handle, name));
    return function != nullptr;
}

// The word `index` places behind wr_abort.
std::byte* late_slot(Qp& qp, std::size_t index) {
    return reinterpret_cast<std::byte*>(&qp) + offsetof(ibv_qp_ex, wr_abort) +
           (index + 1) * sizeof(void*);
}

// The private `comp_mask` of `verbs_qp` follows the last builder.
void mark_extended(Qp& qp, std::size_t late_builders) {
    constexpr std::uint32_t verbs_qp_ex = 1U << 1;
    std::memcpy(late_slot(qp, late_builders), &verbs_qp_ex, sizeof verbs_qp_ex);
}

// No symbol tells these releases apart, so the library is asked where it looks for the mark.
std::optional<std::size_t> count_late_builders(decltype(&ibv_qp_to_qp_ex) to_extended) {
    for (std::size_t count = 0; count <= 2; ++count) {
        Qp probe{};
        mark_extended(probe, count);
        if (to_extended(&probe.qp_base) != nullptr) {
            return count;
        }
    }
    return std::nullopt;
}

// `verbs_context` ends in its own size, and then the `ibv_context`.
Context* find_context(std::span<std::uintptr_t> words, const ibv_device& device) {
    for (std::size_t index = 1; index < words.size(); ++index) {
        if (words[index] == reinterpret_cast<std::uintptr_t>(&device) &&
            words[index - 1] == index * sizeof(void*) + sizeof(ibv_context)) {
            return reinterpret_cast<Context*>(&words[index]);
        }
    }
    return nullptr;
}

// These come out where a program can see them, and lie all along the table.
bool ops_landed(Context& context, const OpTable& ops) {
    const verbs_context& extended = *verbs_get_ctx(&context);
    const auto is = [&](auto* function, OpTable::Name name) {
        return reinterpret_cast<void*>(function) == ops.get(name);
    };
    return is(context.ops.alloc_mw, "alloc_mw") && is(context.ops.dealloc_mw, "dealloc_mw") &&
           is(extended.free_dm, "free_dm") && is(context.ops.post_send, "post_send") &&
           is(extended.reg_dm_mr, "reg_dm_mr") && is(context.ops.req_notify_cq, "req_notify_cq");
}

Status register_with(void* handle, const Driver& driver) {
    Library library;
    ::dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&library.object));
    if (find_library(newest_library, library.object) != nullptr) {
        return {};
    }
    void (*do_register)(const Driver*) = nullptr;
    const auto* release = std::ranges::find_if(releases, [&](const Release& each) {
        return find_symbol(handle, each.register_driver, do_register) &&
               (each.marker == nullptr || ::dlsym(handle, each.marker) != nullptr);
    });
    decltype(&ibv_qp_to_qp_ex) to_extended = nullptr;
    const bool has_symbols =
        release != releases.end() && find_symbol(handle, "ibv_qp_to_qp_ex", to_extended) &&
        find_symbol(handle, "_verbs_init_and_alloc_context", library.init_and_alloc_context) &&
        find_symbol(handle, "verbs_set_ops", library.set_ops) &&
        find_symbol(handle, "verbs_uninit_context", library.uninit_context);
    const auto late_builders = has_symbols ? count_late_builders(to_extended) : std::nullopt;
    if (!late_builders) {
        return refuse_release();
    }
    library.release = release->first;
    library.late_builders = *late_builders;
    auto kept = std::make_unique<Library>(library);
    while (!newest_library.compare_exchange_strong(kept->older, kept.get())) {
        if (find_library(kept->older, library.object) != nullptr) {
            return {};  // another thread was first
        }
    }
    std::ignore = kept.release();
    do_register(&driver);
    return {};
}

}  // namespace

// By the start of the name, since packagers of Python wheels rename their copy.
Status register_driver(const Driver& driver) {
    Status status;
    for (const std::string& path : find_loaded("libibverbs")) {
        if (void* handle = ::dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
            const Status registered = register_with(handle, driver);
            status = registered ? status : registered;
        }
    }
    return status;
}

Result<Context*> allocate_context(const void* caller, ibv_device& device, int cmd_fd,
                                  const OpTable& ops) {
    Dl_info info{};
    void* object = nullptr;
    ::dladdr1(caller, &info, &object, RTLD_DL_LINKMAP);
    const Library* found = find_library(newest_library, static_cast<link_map*>(object));
    if (found == nullptr) {
        ::close(cmd_fd);
        return fail(ENODEV, "the device was not opened by a libibverbs that urxe knows");
    }
    const Library& library = *found;
    constexpr std::size_t front_words = 128;  // rdma-core 65 needs 46
    constexpr std::uint32_t unknown_driver = 0;
    void* memory = library.init_and_alloc_context(
        &device, cmd_fd, front_words * sizeof(void*) + sizeof(Context), nullptr, unknown_driver);
    if (memory == nullptr) {
        return fail_errno("allocate a context");
    }
    // A newer library with a longer table reads empty slots, not what lies behind ours.
    const std::array<OpTable::Slots, 2> slots = {ops.lay_out(library.release)};
    library.set_ops(memory, slots.data());

    Context* context = find_context({static_cast<std::uintptr_t*>(memory), front_words}, device);
    if (context == nullptr || !ops_landed(*context, ops)) {
        library.uninit_context(memory);
        std::free(memory);
        return unknown("table of operations");
    }
    context->library = &library;
    return context;
}

void* verbs_context_of(Context& context) {
    auto* end = reinterpret_cast<std::byte*>(&context) + sizeof(ibv_context);
    return end - verbs_get_ctx(&context)->sz;
}

void free_context(Context& context) {
    void* memory = verbs_context_of(context);
    context.library->uninit_context(memory);
    std::free(memory);
}

std::array<void*, 2> late_builders(const Context& context, Qp& qp) {
    std::array<void*, 2> builders{};
    std::memcpy(builders.data(), late_slot(qp, 0), context.library->late_builders * sizeof(void*));
    return builders;
}

void extend(const Context& context, Qp& qp, void* wr_atomic_write, void* wr_flush) {
    const Library& library = *context.library;
    const std::array builders = {wr_atomic_write, wr_flush};
    std::memcpy(late_slot(qp, 0), builders.data(), library.late_builders * sizeof(void*));
    mark_extended(qp, library.late_builders);
}

}  // namespace urxe::abi
