// Wake-ups that a shard's thread leaves until it has let go of the lock. The woken thread may take
// its core at once, and would find the lock held.
#pragma once

#include <boost/container/static_vector.hpp>

#include <memory>
#include <utility>

namespace urxe {

class Postponed {
public:
    class WakeUp {
    public:
        virtual void wake() noexcept = 0;

    protected:
        ~WakeUp() = default;
    };

    // False if the caller must wake at once.
    [[nodiscard]] bool add(std::shared_ptr<WakeUp> wake_up) {
        const bool has_room = due_.size() < due_.capacity();
        if (has_room) {
            due_.push_back(std::move(wake_up));
        }
        return has_room;
    }

    [[nodiscard]] bool empty() const { return due_.empty(); }
    void wake_all() {
        for (const auto& wake_up : due_) {
            wake_up->wake();
        }
        due_.clear();
    }

private:
    boost::container::static_vector<std::shared_ptr<WakeUp>, 16> due_;
};

}  // namespace urxe
