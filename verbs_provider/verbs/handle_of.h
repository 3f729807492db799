// What all types of handle share: how they are found, checked, made and destroyed.
#pragma once

#include "verbs_provider/verbs/binding.h"
#include "verbs_provider/verbs/boundary.h"
#include "verbs_provider/verbs/driver.h"

#include <memory>
#include <string_view>

namespace urxe::provider {

// The handle `T` of the program's structure `Public`, which `Layout` extends as libibverbs expects.
template <class T, class Public, class Layout = Public>
class HandleOf : public Handle, public Layout {
public:
    using C = Public;

    static T& of(C& handle) { return static_cast<T&>(handle); }

    // Every such structure begins with its context.
    static ibv_context* context_of(C& handle) { return *reinterpret_cast<ibv_context**>(&handle); }

    static Status check_ours(C& handle) {
        if (!is_urxe(context_of(handle))) [[unlikely]] {
            return fail(EINVAL, "the {} is of another device", T::name);
        }
        return {};
    }

    // Whether a verb may use it.
    static Status admit(C& handle) {
        URXE_TRY(check_ours(handle));
        if (of(handle).is_inherited()) [[unlikely]] {
            return fail(EINVAL, "the {} stays with the process that made it, before the fork",
                        T::name);
        }
        return {};
    }

    // The kernel knows an object only by its field `handle`. So with a wrong value there, every
    // verb fails that hardware does not serve in user space.
    static Status check_handle_field(C& handle) {
        const std::uint32_t* field = handle_field(handle);
        if (field != nullptr && *field != of(handle).serial_number()) {
            return fail(ENOENT, "the {}'s field `handle` was {:#x}, and has been changed to {:#x}",
                        T::name, of(handle).serial_number(), *field);
        }
        return {};
    }

    // For a handle that a structure names in its field `field`.
    static Result<T*> find(Binding& binding, void* pointer, std::string_view field) {
        Result<T*> found = find_by_pointer(binding, pointer, field);
        URXE_TRY(found);
        URXE_TRY(check_handle_field(**found));
        return found;
    }

    // The same where the kernel would not be given the field `handle`, as in a work request.
    static Result<T*> find_by_pointer(Binding& binding, void* pointer, std::string_view field) {
        auto* handle = static_cast<C*>(pointer);
        if (handle == nullptr) {
            return fail(EINVAL, "{} is NULL", field);
        }
        if (context_of(*handle) != &binding.verbs_context()) {
            return fail(EINVAL, "{} belongs to another context", field);
        }
        URXE_TRY(T::admit(*handle));
        return &of(*handle);
    }

    // The verb that destroys it.
    static Status destroy_verb(C& handle) {
        URXE_TRY(check_ours(handle));
        URXE_TRY(check_handle_field(handle));
        return of(handle).destroy();
    }

    [[nodiscard]] Engine& engine() const { return binding().engine(); }
    [[nodiscard]] bool is_inherited() const { return binding().is_inherited(); }
    [[nodiscard]] std::string_view type_name() const override { return T::name; }

protected:
    explicit HandleOf(Binding& binding) : Handle(binding), Layout{} {
        *reinterpret_cast<ibv_context**>(static_cast<C*>(this)) = &binding.verbs_context();
        if (std::uint32_t* field = handle_field(*this)) {
            *field = serial_number();
        }
    }

private:
    // Null if the structure has none.
    static std::uint32_t* handle_field([[maybe_unused]] C& structure) {
        if constexpr (requires { structure.handle; }) {
            return &structure.handle;
        } else if constexpr (requires { structure.qp_base; }) {
            return &structure.qp_base.handle;
        } else {
            return nullptr;
        }
    }
};

// A handle that stands for one object of the device.
template <class T, class Target, class Public, class Layout = Public>
class ObjectHandle : public HandleOf<T, Public, Layout> {
public:
    explicit ObjectHandle(Binding& binding) : HandleOf<T, Public, Layout>(binding) {}

    // Takes what `Target::create` gave. The handle is made first, so that this cannot fail later.
    Status attach(Result<Target*> created) {
        URXE_TRY(created);
        object = *created;
        object->set_handle(static_cast<Handle*>(this));
        return {};
    }

    Target* object = nullptr;

protected:
    Status release(Engine::Guard& guard) override { return this->destroy_object(guard, *object); }
};

// The last step of every creation, under the engine's lock.
template <class T>
T* publish(std::unique_ptr<T> handle) {
    T* published = handle.release();
    published->binding().add(*published);
    return published;
}

}  // namespace urxe::provider
