#include "verbs_provider/verbs/driver.h"

#include "net/os/log.h"
#include "verbs_provider/abi/library.h"
#include "verbs_provider/backend/devices.h"
#include "verbs_provider/entry/entry.h"
#include "verbs_provider/trace/traced.h"
#include "verbs_provider/verbs/binding.h"
#include "verbs_provider/verbs/boundary.h"
#include "verbs_provider/verbs/node.h"
#include "verbs_provider/verbs/ops.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <limits>
#include <memory>
#include <new>

namespace urxe::provider {
namespace {

void close_context(ibv_context* context) noexcept {
    const CancellationDeferred deferred;
    VerbsNode::forget(*context);
    Binding::close(*context);
    abi::free_context(static_cast<abi::Context&>(*context));
}

abi::OpTable make_ops() {
    abi::OpTable ops;
    ops.set("free_context", close_context);
    for (const auto add : {add_query_verbs, add_domain_verbs, add_memory_verbs,
                           add_device_memory_verbs, add_address_verbs, add_cq_verbs, add_srq_verbs,
                           add_qp_verbs, add_post_verbs, add_xrc_verbs, add_unsupported_verbs}) {
        add(ops);
    }
    if (trace::is_on()) {
        trace::wrap(ops);
    }
    return ops;
}

// Programs pick a vector by the number of a core.
int count_vectors(const Profile& profile) {
    const std::uint64_t count = profile[Cap::num_comp_vectors];
    return count < info(Cap::num_comp_vectors).most
               ? static_cast<int>(count)
               : std::max(1, static_cast<int>(::sysconf(_SC_NPROCESSORS_CONF)));
}

Result<abi::Context*> open_context(const void* caller, ibv_device& device, int cmd_fd) {
    const auto node = VerbsNode::behind(cmd_fd);
    const auto allocated = abi::allocate_context(caller, device, cmd_fd, make_ops());
    URXE_TRY(allocated);
    const auto release = [](abi::Context* context) { abi::free_context(*context); };
    std::unique_ptr<abi::Context, decltype(release)> context(*allocated);

    if (!node) {
        return fail(ENODEV, "the device node is not urxe's: run the program with `urxe run`");
    }
    context->num_comp_vectors = count_vectors(node->device().device.profile);
    URXE_TRY(Binding::open(*context, node->device()));
    node->serve(*context);
    return context.release();
}

void* alloc_context(ibv_device* device, int cmd_fd, void* /*private_data*/) {
    const CancellationDeferred deferred;
    try {
        const auto context = open_context(__builtin_return_address(0), *device, cmd_fd);
        trace::note_call("ibv_open_device", context,
                         [&] { return trace::Fields{{"device", device->name}}; });
        if (context) {
            return abi::verbs_context_of(**context);
        }
        refuse("ibv_open_device", VerbKind::control, context.error());
    } catch (const std::exception& exception) {
        refuse("ibv_open_device", exception);
    }
    return nullptr;
}

bool is_listed(abi::SysfsDevice* wanted) noexcept {
    const CancellationDeferred deferred;
    try {
        return std::ranges::any_of(list_devices(), [&](const ListedDevice& device) {
            return device.info.name == wanted->device_name.data();
        });
    } catch (const std::exception& exception) {
        refuse("ibv_get_device_list", exception);
        return false;
    }
}

std::atomic<bool> is_loaded_as_provider;

// libibverbs loads providers only once. And the provider's constructor runs only once, so a second
// copy of libibverbs would not get the driver.
bool will_be_loaded_as_provider() {
    const char* drivers = std::getenv("RDMAV_DRIVERS");
    if (is_loaded_as_provider || drivers == nullptr || ::getuid() != ::geteuid()) {
        return false;
    }
    const std::string_view list = drivers;
    const std::string_view own = list.substr(list.find_last_of(":;") + 1);
    return own.ends_with("/liburxe") &&
           ::access(fmt::format("{}-rdmav34.so", own).c_str(), R_OK) == 0;
}

constexpr abi::Match no_match{};

}  // namespace

const abi::Driver driver = {
    .name = "urxe",
    .min_kernel_abi = 0,
    .max_kernel_abi = std::numeric_limits<std::uint32_t>::max(),
    .match_table = &no_match,
    .match_device = is_listed,
    .alloc_context = alloc_context,
    .alloc_device = [](abi::SysfsDevice*) { return new (std::nothrow) abi::Device{}; },
    .uninit_device = [](abi::Device* device) { delete device; },
};

// Where possible, this waits for libibverbs to load urxe along with the providers of real devices.
// The order of the device list depends on when each device is matched.
void offer_driver() {
    if (!will_be_loaded_as_provider()) {
        static_cast<void>(abi::register_driver(driver));
    }
}

}  // namespace urxe::provider

void urxe_register_driver() {
    using namespace urxe;
    provider::is_loaded_as_provider = true;
    try {
        if (const Status registered = abi::register_driver(provider::driver); !registered) {
            log::error("there is no device: {}", registered.error().reason);
        }
    } catch (const std::exception& exception) {
        provider::refuse("ibv_get_device_list", exception);
    }
}
