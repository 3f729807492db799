#include "verbs_provider/verbs/binding.h"

#include "verbs_provider/check/checker.h"
#include "verbs_provider/verbs/cq.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <mutex>

namespace urxe::provider {
namespace {

struct Bindings {
    std::mutex mutex;  // never held together with the engine's lock, except by fork
    List<Binding> all;
};

// Never destroyed: a program may close its contexts while it exits.
Bindings& bindings() {
    static Bindings& instance = *new Bindings;
    return instance;
}

void enlist(Binding& binding) {
    const std::scoped_lock lock(bindings().mutex);
    bindings().all.push_back(binding);
}

Status give_async_descriptor(ibv_context& context) {
    auto socket = create_event_socket();
    URXE_TRY(socket);
    context.async_fd = socket->release();
    return {};
}

// Closing cannot fail, so it does without a step that finds no memory. The broker takes back what
// that leaves when the process ends.
void step_of_closing(const auto& step) noexcept {
    try {
        step();
    } catch (const std::exception& exception) {
        refuse("ibv_close_device", exception);
    }
}

}  // namespace

Binding::Binding(ibv_context& context, std::shared_ptr<Engine> engine, Fd async_socket)
    : verbs_context_(&context),
      engine_(std::move(engine)),
      checker_(engine_->options().check ? std::make_unique<check::Checker>() : nullptr),
      async_events_(std::move(async_socket), sizeof(ib_uverbs_async_event_desc)),
      async_identity_(async_events_.identity()) {}

Binding::~Binding() = default;

Result<std::unique_ptr<Binding>> Binding::create(ibv_context& context,
                                                 std::shared_ptr<Engine> engine) {
    auto socket = EventQueue::duplicate(context.async_fd);
    URXE_TRY(socket);
    return std::make_unique<Binding>(context, std::move(engine), std::move(*socket));
}

Status Binding::join(Device& device, std::shared_ptr<Account> account) {
    const auto context = device.open(std::move(account), *this);
    URXE_TRY(context);
    context_ = *context;
    return {};
}

Status Binding::open(ibv_context& context) {
    const auto engine = Engine::acquire();
    URXE_TRY(engine);
    URXE_TRY(give_async_descriptor(context));
    auto created = create(context, *engine);
    URXE_TRY(created);
    Binding& binding = **created;
    {
        const Engine::Guard guard(**engine);
        auto opened = guard.session().open_account((*engine)->options().cgroup);
        URXE_TRY(opened);
        URXE_TRY(binding.join(guard.device(), std::move(opened->account)));
        binding.account_token_ = std::move(opened->token);
    }
    enlist(binding);
    static_cast<abi::Context&>(context).owner = created->release();
    return {};
}

void Binding::close(ibv_context& context) noexcept {
    Binding& binding = of(context);
    if (binding.is_inherited()) {
        binding.account_token_.reset();
        binding.let_go();
        return;
    }
    {
        const std::scoped_lock lock(bindings().mutex);
        binding.unlink();
    }
    if (binding.checker_) {
        step_of_closing([&] { binding.checker_->census.report_at_close(); });
    }
    {
        Engine::Guard guard(binding.engine());
        guard.settle();
        for (Handle& handle : binding.handles_) {
            step_of_closing([&] { handle.abandon(guard); });
        }
        guard.device().close(*binding.context_);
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
    const auto engine = Engine::acquire();
    URXE_TRY(engine);
    Binding* parents = nullptr;
    {
        const Engine::Guard guard(**engine);
        parents = &of(context);
        if (!parents->is_inherited()) {
            return {};  // another thread was first
        }
        if (socket_identity(context.async_fd) != parents->async_identity_) {
            URXE_TRY(give_async_descriptor(context));  // a daemon has closed all that it had
        }
        auto created = create(context, *engine);
        URXE_TRY(created);
        Binding& binding = **created;
        binding.channels_ = parents->channels_;
        auto account = guard.session().adopt_account(parents->account_token_);
        URXE_TRY(account);
        URXE_TRY(binding.join(guard.device(), std::move(*account)));
        binding.account_token_ = std::move(parents->account_token_);
        static_cast<abi::Context&>(context).owner = created->release();
    }
    parents->let_go();
    enlist(of(context));
    return {};
}

void Binding::let_go() {
    const std::scoped_lock lock(bindings().mutex);
    verbs_context_ = nullptr;
}

// A child that reads async_fd calls no verb first, so this cannot wait for the adoption.
void Binding::part_from_parent() {
    const CancellationDeferred deferred;
    for (Binding& binding : bindings().all) {
        ibv_context* context = binding.verbs_context_;
        if (context == nullptr || socket_identity(context->async_fd) != binding.async_identity_) {
            continue;
        }
        const int fd = context->async_fd;
        if (const auto socket = create_event_socket()) {
            ::fcntl(socket->get(), F_SETFL, ::fcntl(fd, F_GETFL));
            ::dup3(socket->get(), fd, O_CLOEXEC);
            binding.async_identity_ = socket_identity(fd);
        } else {
            ::close(std::exchange(context->async_fd, -1));
        }
    }
}

void Binding::watch_forks() {
    ::pthread_atfork([] { bindings().mutex.lock(); }, [] { bindings().mutex.unlock(); },
                     [] {
                         bindings().mutex.unlock();
                         part_from_parent();
                     });
}

void Binding::refill(EventQueue& queue) const {
    if (queue.has_backlog() && !is_inherited()) {
        const Engine::Guard guard(*engine_);
        queue.refill();
    }
}

void Binding::add(Handle& handle) {
    handles_.push_back(handle);
    if (checker_) {
        check::Checker::if_memory_allows(
            [&] { checker_->census.add(&handle, handle.type_name()); });
    }
}

Result<std::shared_ptr<EventQueue>> Binding::events_of(const ibv_comp_channel& channel) {
    const ino_t identity = socket_identity(channel.fd);
    if (channel.context != verbs_context_ || identity == 0) {
        return fail(EINVAL, "the completion channel is closed, or belongs to another context");
    }
    Channel& known = channels_[channel.fd];
    if (auto queue = known.queue.lock(); queue && queue->identity() == identity) {
        if (known.owner != this) {
            return fail(EINVAL, "the completion channel carries the parent process's events");
        }
        return queue;
    }
    auto socket = EventQueue::duplicate(channel.fd);
    URXE_TRY(socket);
    auto queue =
        std::make_shared<EventQueue>(std::move(*socket), sizeof(ib_uverbs_comp_event_desc));
    known = {queue, this};
    return queue;
}

void Binding::completion_event(Cq& cq) {
    static_cast<CqHandle*>(Handle::of(cq))->notify();
}

void Binding::async_event(ibv_event_type type, Object* object) {
    if (object == nullptr) {
        async_events_.push({type == IBV_EVENT_DEVICE_FATAL ? 0U : port_number, type});
    } else if (Handle* handle = Handle::of(*object)) {
        handle->raise(type);
    }
}

}  // namespace urxe::provider
