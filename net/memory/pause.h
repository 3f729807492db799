// Stops every data path of the process for a moment, so that pinned pages can move.
#pragma once

#include <chrono>

namespace urxe {

// Holds all locks that are members. It allocates nothing, and must not nest.
//
// A pause begins inside a call of the program, which may hold anything: its allocator's lock, or
// even a member. So it never waits for ever. It holds no member for long while it waits for
// another, and in the end goes on without one that is never released. That one's holder is blocked,
// and so is in no copy.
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
              is_held_by_this_thread_(
                  [](void* it) { return static_cast<Lock*>(it)->is_held_by_this_thread(); }) {
            join();
        }
        Member(const Member&) = delete;
        Member& operator=(const Member&) = delete;
        ~Member();

    private:
        friend class Pause;
        void join();

        void* lock_;
        bool (*try_lock_for_)(void*, std::chrono::nanoseconds);
        void (*unlock_)(void*);
        bool (*is_held_by_this_thread_)(void*);
        Member* next_ = nullptr;
        bool is_taken_ = false;
        unsigned refusals_ = 0;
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
