// Stops every data path of the process for a moment, so that pinned pages can move.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace urxe {

// Holds all locks that are members. It allocates nothing, and must not nest.
//
// A pause begins inside a call of the program, which may hold anything: its allocator's lock, or
// even a member. So it never waits for ever:
// - It holds no member for long while it waits for another.
// - It needs no member whose holder is in the allocator, and keeps that thread there instead.
// - After about four seconds it goes on without a member: that holder is blocked, not copying.
class Pause {
public:
    // Makes a lock a member for as long as this lives. A forked child begins with no members.
    class Member {
    public:
        template <class Lock>
        explicit Member(Lock& lock)
            : lock_(&lock),
              try_lock_for_([](void* it, std::chrono::nanoseconds time) {
                  return static_cast<Lock*>(it)->try_lock_for(time);
              }),
              unlock_([](void* it) { static_cast<Lock*>(it)->unlock(); }),
              holder_([](void* it) -> const void* { return static_cast<Lock*>(it)->holder(); }) {
            join();
        }
        Member(const Member&) = delete;
        Member& operator=(const Member&) = delete;
        ~Member();

    private:
        friend class Pause;
        void join();
        bool keep_holder_in_allocator();

        void* lock_;
        bool (*try_lock_for_)(void*, std::chrono::nanoseconds);
        void (*unlock_)(void*);
        const void* (*holder_)(void*);  // its thread pointer
        Member* next_ = nullptr;
        bool is_taken_ = false;
        unsigned timeouts_ = 0;
    };

    // Marks a call of the program's allocator by a thread that may hold a member.
    class InAllocator {
    public:
        InAllocator();
        InAllocator(const InAllocator&) = delete;
        InAllocator& operator=(const InAllocator&) = delete;
        ~InAllocator();

    private:
        std::atomic<std::uintptr_t>* slot_ = nullptr;
    };

    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

private:
    static bool take_members();
    static void release_members();
};

}  // namespace urxe
