// An open device, and the base of the objects that are made on it.
#pragma once

#include "pool/pooled.h"
#include "rxe/list.h"
#include "rxe/verbs.h"

#include <memory>
#include <string_view>

namespace urxe {

class Context;
class Cq;
class Device;

class Object : public Pooled, public ListHook {
public:
    explicit Object(Context& context);

    [[nodiscard]] Context& context() const { return context_; }
    [[nodiscard]] Device& device() const { return device_; }

    // What stands for this object in the program. The device only keeps it.
    [[nodiscard]] void* handle() const { return handle_; }
    void set_handle(void* handle) { handle_ = handle; }

private:
    Context& context_;
    Device& device_;
    void* handle_ = nullptr;
};

// Called in the middle of the device's work, so it must neither block nor call the device.
class EventSink {
public:
    EventSink() = default;
    EventSink(const EventSink&) = delete;
    EventSink& operator=(const EventSink&) = delete;
    virtual ~EventSink() = default;

    virtual void completion_event(Cq& cq) = 0;
    // `object` is the QP, CQ or SRQ; null for an event of the port or the device.
    virtual void async_event(ibv_event_type type, Object* object) = 0;
    // The program has done something that hardware would not forgive.
    virtual void mistake(const Object& /*object*/, std::string_view /*finding*/) {}
};

class Context final : public Pooled, public ListHook {
public:
    static constexpr Kind pool_kind = Kind::uc;

    Context(Device& device, std::shared_ptr<Account> account, EventSink& events)
        : device_(device), account_(std::move(account)), events_(events) {}

    [[nodiscard]] Device& device() const { return device_; }
    [[nodiscard]] const std::shared_ptr<Account>& account() const { return account_; }
    [[nodiscard]] EventSink& events() const { return events_; }

    // Oldest first.
    List<Object>& objects() { return objects_; }

private:
    Device& device_;
    std::shared_ptr<Account> account_;
    EventSink& events_;
    List<Object> objects_;
};

inline Object::Object(Context& context) : context_(context), device_(context.device()) {
    context.objects().push_back(*this);
}

}  // namespace urxe
