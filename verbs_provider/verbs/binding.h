// What ties an ibv_context to the device in one process. A forked child leaves the parent's binding
// as it finds it, and makes one of its own when it first uses the context.
#pragma once

#include "net/engine/engine.h"
#include "verbs_provider/abi/structures.h"
#include "verbs_provider/verbs/event_queue.h"
#include "verbs_provider/verbs/handle.h"

#include <map>
#include <memory>

namespace urxe::provider {

namespace check {
struct Checker;
}

class Binding final : public EventSink, public ListHook {
public:
    using C = ibv_context;

    static Status open(ibv_context& context);
    // Destroys what is left on the context, and frees its handles.
    static void close(ibv_context& context) noexcept;

    // Adopts a context that was inherited through a fork.
    static Status admit(ibv_context& context);
    static Binding& of(ibv_context& context) {
        return *static_cast<Binding*>(static_cast<abi::Context&>(context).owner.load());
    }

    Binding(ibv_context& context, std::shared_ptr<Engine> engine, Fd async_socket);
    ~Binding() override;

    [[nodiscard]] ibv_context& verbs_context() const { return *verbs_context_; }
    [[nodiscard]] Engine& engine() const { return *engine_; }
    [[nodiscard]] bool is_inherited() const { return engine_->is_inherited(); }
    EventQueue& async_events() { return async_events_; }
    // Null unless the program runs under `urxe run --check`.
    [[nodiscard]] check::Checker* checker() const { return checker_.get(); }

    // Due after the program has read from one of this context's queues. Locks by itself.
    void refill(EventQueue& queue) const;

    // The rest needs the engine's lock.

    [[nodiscard]] Context& context() const { return *context_; }
    void add(Handle& handle);
    std::uint64_t& device_memory_in_use() { return device_memory_in_use_; }

    // The queue that the CQs of a completion channel share.
    Result<std::shared_ptr<EventQueue>> events_of(const ibv_comp_channel& channel);

    void completion_event(Cq& cq) override;
    void async_event(ibv_event_type type, Object* object) override;

private:
    struct Channel {
        std::weak_ptr<EventQueue> queue;
        const Binding* owner;
    };

    static Status adopt(ibv_context& context);
    static void part_from_parent();
    [[gnu::constructor]] static void watch_forks();

    static Result<std::unique_ptr<Binding>> create(ibv_context& context,
                                                   std::shared_ptr<Engine> engine);
    Status join(Device& device, std::shared_ptr<Account> account);
    void let_go();

    ibv_context* verbs_context_;  // null once an inherited binding has let go of it
    std::shared_ptr<Engine> engine_;
    std::unique_ptr<check::Checker> checker_;
    Context* context_ = nullptr;
    Fd account_token_;
    EventQueue async_events_;
    ino_t async_identity_;             // of what async_fd should be, which a fork changes
    std::map<int, Channel> channels_;  // by descriptor
    List<Handle> handles_;             // oldest first
    std::uint64_t device_memory_in_use_ = 0;
};

}  // namespace urxe::provider
