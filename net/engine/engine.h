// The engine: one for each process, it joins the device to its links and keeps both moving.
#pragma once

#include "net/control/options.h"
#include "net/control/session.h"
#include "rxe/cq.h"
#include "rxe/device.h"

#include <memory>
#include <span>

namespace urxe {

class Qp;

class Engine {
public:
    // The process's engine, shared by its contexts. A new one is made if there is none, if its
    // device was removed, or if it was inherited through a fork.
    static Result<std::shared_ptr<Engine>> acquire(const Options& options);

    // If the process has an engine, `Guard::settle` it. Safe at any moment: in a signal handler
    // that interrupted a verb, or in a forked or vforked child, it does nothing.
    static void settle_current() noexcept;

    Engine(const Engine&) = delete;
    Engine& operator=(const Engine&) = delete;
    ~Engine();

    // True in a forked child, which must neither lock this engine nor touch its objects. Its
    // descriptors are closed there, and it is never destroyed.
    [[nodiscard]] bool is_inherited() const { return inherited_; }

    // Holds the lock on the device and its objects. What has become ready is sent when it ends.
    class Guard {
    public:
        explicit Guard(Engine& engine);
        Guard(const Guard&) = delete;
        Guard& operator=(const Guard&) = delete;
        ~Guard();

        [[nodiscard]] Device& device() const;
        [[nodiscard]] broker::Session& session() const;

        // Takes in what has arrived, and sends all that is owed. Due before a QP is modified or
        // destroyed, a CQ is resized, or a context is closed.
        void settle();

        // Commits the QP's staged requests. A lone one leaves at once; those behind others that
        // are in flight may wait a moment for company.
        void commit_sends(Qp& qp);

        // Arms the CQ, and has the progress thread take over.
        void arm(Cq& cq, bool solicited_only);

    private:
        Engine& engine_;
        bool gathering_ = false;
    };

    // These lock by themselves, and drive the links if the CQ is empty.
    std::size_t poll(Cq& cq, std::span<ibv_wc> completions);
    std::size_t poll(Cq& cq, std::span<Completion> completions);

    // Constant, so they need no lock.
    [[nodiscard]] const Options& options() const;
    [[nodiscard]] const broker::DeviceInfo& info() const;
    // The clock of completion timestamps.
    static Time now();

private:
    struct Parts;
    struct Registry;
    explicit Engine(std::unique_ptr<Parts> parts);

    template <class Entry>
    std::size_t poll_into(Cq& cq, std::span<Entry> completions);
    bool progress();

    std::unique_ptr<Parts> parts_;
    bool inherited_ = false;
};

}  // namespace urxe
