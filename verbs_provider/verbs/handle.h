// Handles: the structures that the program holds in place of the device's objects.
#pragma once

#include "net/engine/engine.h"

#include <array>
#include <atomic>
#include <string_view>

namespace urxe::provider {

class Binding;

// Belongs to its binding, from `publish` until it is destroyed or the context is closed.
class Handle : public Counted, public ListHook {
public:
    static Handle* of(const Object& object) { return static_cast<Handle*>(object.handle()); }

    [[nodiscard]] Binding& binding() const { return *binding_; }
    // For the field `handle` of the program's structure.
    [[nodiscard]] std::uint32_t serial_number() const { return serial_number_; }

    // "QP", and the like.
    [[nodiscard]] virtual std::string_view type_name() const = 0;

    // Locks by itself, and frees the handle. A failure changes nothing.
    Status destroy();

    // The rest needs the engine's lock.

    // Keeps `other` from being destroyed while this handle lives.
    void hold(Counted& other);
    // Queues an asynchronous event about this handle.
    virtual void raise(ibv_event_type /*type*/) {}
    // The context is about to close, which destroys its objects.
    virtual void abandon(Engine::Guard& /*guard*/) { drop_holds(); }

protected:
    explicit Handle(Binding& binding) : binding_(&binding) {}

    void move_to(Binding& binding);
    void drop_holds() { held_ = {}; }

    Status destroy_object(Engine::Guard& guard, Object& object) const;

    // Destroys the handle's object. Nothing that follows it may throw, or the program would
    // try again with an object that is gone.
    virtual Status release(Engine::Guard& guard) = 0;
    // Takes back the events that were not read. No more follow.
    virtual void silence() {}
    // Waits, without the lock, until those that were read are acknowledged. False if it gave up.
    virtual bool await_acknowledgements() { return true; }

private:
    static inline std::atomic<std::uint32_t> made_;

    std::uint32_t serial_number_ = ++made_;
    std::atomic<Binding*> binding_;  // changes when a forked child adopts a PD
    std::array<Ref<Counted>, 2> held_;
};

}  // namespace urxe::provider
