// What ties an ibv_context to the device in one process. A forked child leaves the parent's binding
// as it finds it, and makes one of its own when it first uses the context.
#pragma once

#include "net/engine/engine.h"
#include "verbs_provider/abi/structures.h"
#include "verbs_provider/verbs/event_source.h"
#include "verbs_provider/verbs/handle.h"

#include <memory>

namespace urxe::provider {

namespace check {
struct Checker;
}

class Binding final : public EventSink, public Inspected {
public:
    using C = ibv_context;

    static Status open(ibv_context& context, const Options& device);
    // Destroys what is left on the context, and frees its handles.
    static void close(ibv_context& context) noexcept;

    // Adopts a context that was inherited through a fork.
    static Status admit(ibv_context& context);
    static Binding& of(ibv_context& context) {
        return *static_cast<Binding*>(static_cast<abi::Context&>(context).owner.load());
    }

    Binding(ibv_context& context, std::shared_ptr<Engine> engine,
            std::shared_ptr<EventQueue> async_events);
    ~Binding() override;

    [[nodiscard]] ibv_context& verbs_context() const { return *verbs_context_; }
    [[nodiscard]] Engine& engine() const { return *engine_; }
    [[nodiscard]] bool is_inherited() const { return engine_->is_inherited(); }
    [[nodiscard]] const Profile& profile() const { return engine_->options().device.profile; }
    EventQueue& async_events() { return *async_events_; }
    // Null unless the program runs under `urxe run --check`.
    [[nodiscard]] check::Checker* checker() const { return checker_.get(); }

    // The rest needs the engine's lock.

    [[nodiscard]] Context& context() const { return *context_; }
    void add(Handle& handle);
    std::uint64_t& device_memory_in_use() { return device_memory_in_use_; }

    // The queue that the CQs of a completion channel share.
    Result<std::shared_ptr<EventQueue>> events_of(const ibv_comp_channel& channel) const;

    void completion_event(Cq& cq) override;
    void async_event(ibv_event_type type, Object* object) override;
    void mistake(const Object& object, std::string_view finding) override;
    void add_to(broker::Snapshot& snapshot) override;

private:
    static Status adopt(ibv_context& context);
    Status join(Device& device, std::shared_ptr<Account> account);
    void keep_reachable();

    ibv_context* verbs_context_;
    std::shared_ptr<Engine> engine_;
    std::unique_ptr<check::Checker> checker_;
    Context* context_ = nullptr;
    Fd account_token_;
    std::shared_ptr<EventQueue> async_events_;
    EventSource device_events_;
    EventSource port_events_;
    List<Handle> handles_;  // oldest first
    std::uint64_t device_memory_in_use_ = 0;
    Binding* older_inherited_ = nullptr;
};

}  // namespace urxe::provider
