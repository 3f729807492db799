#include "verbs_provider/verbs/binding.h"

#include "verbs_provider/check/checker.h"
#include "verbs_provider/check/findings.h"
#include "verbs_provider/verbs/cq.h"

namespace urxe::provider {
namespace {

Result<std::shared_ptr<EventQueue>> give_async_descriptor(ibv_context& context) {
    auto opened = EventQueue::open(sizeof(ib_uverbs_async_event_desc));
    URXE_TRY(opened);
    context.async_fd = opened->fd;
    return std::move(opened->queue);
}

// Closing cannot fail, so a step that runs out of memory is skipped. The broker frees what is left
// when the process ends.
void try_while_closing(const auto& step) noexcept {
    try {
        step();
    } catch (const std::exception& exception) {
        refuse("ibv_close_device", exception);
    }
}

}  // namespace

Binding::Binding(ibv_context& context, std::shared_ptr<Engine> engine,
                 std::shared_ptr<EventQueue> async_events)
    : verbs_context_(&context),
      engine_(std::move(engine)),
      checker_(engine_->options().check ? std::make_unique<check::Checker>() : nullptr),
      async_events_(std::move(async_events)),
      device_events_(async_events_.get(), nullptr),
      port_events_(async_events_.get(), reinterpret_cast<void*>(port_number)) {}

Binding::~Binding() = default;

Status Binding::join(Device& device, std::shared_ptr<Account> account) {
    const auto context = device.open(std::move(account), *this);
    URXE_TRY(context);
    context_ = *context;
    engine_->inspect(*this);
    return {};
}

Status Binding::open(ibv_context& context, const Options& device) {
    const auto engine = Engine::acquire(device);
    URXE_TRY(engine);
    const auto events = give_async_descriptor(context);
    URXE_TRY(events);
    auto binding = std::make_unique<Binding>(context, *engine, *events);
    {
        const Engine::Guard guard(**engine);
        auto opened = guard.session().open_account(device.cgroup);
        URXE_TRY(opened);
        URXE_TRY(binding->join(guard.device(), std::move(opened->account)));
        binding->account_token_ = std::move(opened->token);
    }
    static_cast<abi::Context&>(context).owner = binding.release();
    return {};
}

void Binding::close(ibv_context& context) noexcept {
    Binding& binding = of(context);
    if (binding.is_inherited()) {
        binding.account_token_.reset();
        binding.keep_reachable();
        return;
    }
    if (binding.checker_) {
        try_while_closing([&] { binding.checker_->leaks.report_at_close(); });
    }
    {
        Engine::Guard guard(binding.engine());
        guard.settle();
        for (Handle& handle : binding.handles_) {
            try_while_closing([&] { handle.abandon(guard); });
        }
        guard.device().close(*binding.context_);
        binding.unlink();
    }
    binding.handles_.clear_and_dispose(std::default_delete<Handle>());
    delete &binding;
}

Status Binding::admit(ibv_context& context) {
    if (!is_urxe(&context)) {
        return fail(EINVAL, "the context is of another device");
    }
    return of(context).is_inherited() ? adopt(context) : Status();
}

Status Binding::adopt(ibv_context& context) {
    const auto engine = Engine::acquire(of(context).engine().options());
    URXE_TRY(engine);
    const Engine::Guard guard(**engine);
    Binding& parents = of(context);
    if (!parents.is_inherited()) {
        return {};  // another thread was first
    }
    // A daemon may have closed all that it had.
    const auto events = EventQueue::behind(context.async_fd) == parents.async_events_
                            ? parents.async_events_
                            : give_async_descriptor(context);
    URXE_TRY(events);
    parents.async_events_ = *events;  // for the next try, if this one fails
    auto binding = std::make_unique<Binding>(context, *engine, *events);
    auto account = guard.session().adopt_account(parents.account_token_);
    URXE_TRY(account);
    URXE_TRY(binding->join(guard.device(), std::move(*account)));
    binding->account_token_ = std::move(parents.account_token_);
    parents.keep_reachable();
    static_cast<abi::Context&>(context).owner = binding.release();
    return {};
}

// An inherited binding is never destroyed, and a leak checker should not report that.
void Binding::keep_reachable() {
    static std::atomic<Binding*> newest;
    older_inherited_ = newest.exchange(this);
}

void Binding::add(Handle& handle) {
    handles_.push_back(handle);
    if (checker_) {
        check::Checker::if_memory_allows([&] { checker_->leaks.add(&handle, handle.type_name()); });
    }
}

Result<std::shared_ptr<EventQueue>> Binding::events_of(const ibv_comp_channel& channel) const {
    auto queue = EventQueue::behind(channel.fd);
    if (channel.context != verbs_context_ || !queue) {
        return fail(EINVAL, "the completion channel is closed, or belongs to another context");
    }
    if (queue->is_used_by_parent()) {
        return fail(EINVAL, "the completion channel carries the parent process's events");
    }
    return queue;
}

void Binding::completion_event(Cq& cq) {
    static_cast<CqHandle*>(Handle::of(cq))->notify();
}

// The peer's request brings it about, so the stack of this thread would say nothing.
void Binding::mistake(const Object& object, std::string_view finding) {
    if (checker_) {
        check::report({.kind = FindingKind::excess_reads,
                       .text = finding,
                       .site = checker_->leaks.site_of(Handle::of(object)),
                       .site_role = "made"});
    }
}

void Binding::async_event(ibv_event_type type, Object* object) {
    if (object == nullptr) {
        (type == IBV_EVENT_DEVICE_FATAL ? device_events_ : port_events_).raise(type);
    } else if (Handle* handle = Handle::of(*object)) {
        handle->raise(type);
    }
}

}  // namespace urxe::provider
