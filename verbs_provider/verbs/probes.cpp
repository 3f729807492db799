#include "verbs_provider/verbs/probes.h"

#include "net/control/dial.h"
#include "net/control/refusals_file.h"
#include "net/os/errno_kept.h"
#include "net/os/futex_lock.h"
#include "net/os/log.h"
#include "net/os/per_process.h"
#include "net/os/stderr.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace urxe::provider::probes {
namespace {

// ibv_create_qp and ibv_create_qp_ex ask for the same.
std::string_view family_of(std::string_view verb) {
    return verb.ends_with("_ex") ? verb.substr(0, verb.rfind('_')) : verb;
}

// urxe handles none of the program's signals. So the broker has a copy of the explanations, and
// writes that if the process dies of one.
class Explanations {
public:
    void add(std::string_view verb, int error, std::string_view reason) {
        Held held = {std::string(family_of(verb)),
                     fmt::format("urxe[{}]: {}: {}\n", ::getpid(), verb, reason), error};
        forget(verb);
        held_.push_back(std::move(held));
        are_held = true;
        if (!broker_ && !exit_failed) {
            entrust_to_broker();
        }
        update_copy();
    }

    // An object that could not be made can crash the program much later. One that could not be
    // destroyed (EBUSY) cannot, so that refusal explains no crash once the program has gone on.
    void note_success(std::string_view verb) {
        bool has_changed = forget(verb);
        for (Held& held : held_) {
            if (held.error == EBUSY && std::exchange(held.explains_crash, false)) {
                has_changed = true;
            }
        }
        if (has_changed) {
            update_copy();
        }
        if (std::ranges::none_of(held_, &Held::explains_crash)) {
            abandon();
        }
        are_held = !held_.empty();
    }

    // Neither allocates nor frees, since it may run in a signal handler.
    void settle(bool has_failed) {
        for (Held& held : held_) {
            if (has_failed && !held.line.empty()) {
                write_to_stderr(std::array{iovec{held.line.data(), held.line.size()}});
            }
            held.line.clear();
        }
        update_copy();
    }

    void abandon() {
        copy_.reset();
        broker_.reset();
    }

    FutexLock lock;
    std::optional<bool> exit_failed;  // known once the process is in `exit`

private:
    struct Held {
        std::string family;
        std::string line;
        int error;
        bool explains_crash = true;
    };

    bool forget(std::string_view verb) {
        return std::erase_if(held_,
                             [&](const Held& held) { return held.family == family_of(verb); }) != 0;
    }

    // Without a broker, only a crash goes unexplained.
    void entrust_to_broker() {
        using namespace broker;
        auto greeted = chosen_devices().and_then([](const auto& devices) {
            return dial(Role::lease, devices.front().device, IfAbsent::give_up);
        });
        Fd copy(::memfd_create(refusals_file_name, MFD_CLOEXEC));
        if (greeted && copy &&
            greeted->socket->call(request::LeaveLastWords{{copy.get()}, {STDERR_FILENO}})) {
            copy_ = std::move(copy);
            broker_ = std::move(greeted->socket);
        }
    }

    void update_copy() const {
        if (!copy_) {
            return;
        }
        off_t size = 0;
        for (const Held& held : held_) {
            const std::size_t length = held.explains_crash ? held.line.size() : 0;
            size += std::max<ssize_t>(::pwrite(copy_.get(), held.line.data(), length, size), 0);
        }
        std::ignore = ::ftruncate(copy_.get(), size);
    }

    std::vector<Held> held_;  // oldest first
    Fd copy_;
    std::unique_ptr<broker::BrokerSocket> broker_;
};

void settle_at_exit(int status, void* /*unused*/) {
    settle(status != 0);
    if (Explanations* all = PerProcess<Explanations>::find();
        all != nullptr && !all->lock.is_held_by_this_thread()) {
        const std::scoped_lock lock(all->lock);
        all->exit_failed = status != 0;
    }
}

}  // namespace

bool may_be_one(std::string_view verb, const Error& error) {
    if (error.reason.find("urxe fault") != std::string::npos) {
        return false;  // the user has asked for this failure, and wants to see where it lands
    }
    const auto is_in_name = [&](const char* word) { return verb.find(word) != verb.npos; };
    return error.code == EOPNOTSUPP || error.code == EBUSY ||
           std::ranges::any_of(std::array{"_create_", "_alloc_", "_reg_", "_resize_"}, is_in_name);
}

void hold(std::string_view verb, int error, std::string_view reason) noexcept {
    if (log::enabled(log::Level::info) || !log::enabled(log::Level::warn)) {
        return log::warn("{}: {}", verb, reason);
    }
    const CancellationDeferred deferred;
    try {
        [[maybe_unused]] static const int registered = ::on_exit(settle_at_exit, nullptr);
        Explanations& all = PerProcess<Explanations>::get();
        const std::scoped_lock lock(all.lock);
        all.add(verb, error, reason);
        if (all.exit_failed) {
            all.settle(*all.exit_failed);
        }
    } catch (const std::exception&) {
        log::warn("{}: {}", verb, reason);
    }
}

void note_success(std::string_view verb) noexcept {
    const ErrnoKept kept;
    if (Explanations* all = PerProcess<Explanations>::find();
        all != nullptr && !all->lock.is_held_by_this_thread()) {
        const std::scoped_lock lock(all->lock);
        all->note_success(verb);
    }
}

void settle(bool has_failed) noexcept {
    const CancellationDeferred deferred;
    const ErrnoKept kept;
    if (Explanations* all = PerProcess<Explanations>::find();
        all != nullptr && !all->lock.is_held_by_this_thread() &&
        all->lock.try_lock_for(std::chrono::seconds(1))) {
        all->settle(has_failed);
        all->lock.unlock();
    }
}

}  // namespace urxe::provider::probes
