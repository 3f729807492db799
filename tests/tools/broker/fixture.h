// A real broker on a private instance, and the processes and namespaces that tests put around it.
#pragma once

#include "net/control/control.h"
#include "net/control/lease.h"
#include "net/control/session.h"
#include "tests/catch.h"

#include <functional>

namespace urxe::broker::test {

// Fails the test, with the reason, unless there is a value.
template <class T>
T must(Result<T> result) {
    if (!result) {
        FAIL(result.error().reason);
    }
    if constexpr (!std::is_void_v<T>) {
        return std::move(*result);
    }
}

template <class T>
Error error_of(const Result<T>& result) {
    return result ? Error{0, "no error"} : result.error();
}

// False if it has not come true after a long time.
bool eventually(const std::function<bool()>& condition);

Event wait_for_event(Session& session);

// The next event, which must be of this kind.
template <class Kind>
Kind expect_event(Session& session) {
    Event event = wait_for_event(session);
    INFO("the event is of kind " << event.index());
    REQUIRE(std::holds_alternative<Kind>(event));
    return std::get<Kind>(std::move(event));
}

Gid gid(const std::string& text);
Limits limits(std::string_view text);
// A UD packet that refers to `payload`.
Burst datagram(Qpn destination, Bytes payload);

// Each test has a device of its own, with its files and its saved limits in a scratch folder.
class Fixture {
public:
    Fixture();
    Fixture(const Fixture&) = delete;
    Fixture& operator=(const Fixture&) = delete;
    ~Fixture();

    [[nodiscard]] std::unique_ptr<Session> open() const { return must(Session::open(options)); }
    [[nodiscard]] Control control() const { return must(Control::connect(options.instance)); }
    [[nodiscard]] DeviceReport report() const { return must(control().device()); }
    [[nodiscard]] bool broker_runs() const;
    [[nodiscard]] KeyReport usage(const std::string& group, std::string_view key) const;
    // A file of the port in the sysfs tree, without its newline; empty if there is none.
    [[nodiscard]] std::string port_file(const std::string& name) const;

    DeviceOptions options;
    std::string folder;
    std::string runtime_folder;
};

// A forked process, killed with this object. Its body must not use Catch2.
class Child {
public:
    explicit Child(const std::function<int()>& body);
    Child(Child&& other) noexcept : pid_(std::exchange(other.pid_, 0)) {}
    Child& operator=(Child&& other) noexcept;
    ~Child() { kill(); }

    [[nodiscard]] pid_t pid() const { return pid_; }
    // The exit status, or -1 after a signal.
    int wait();
    void kill();

private:
    pid_t pid_;
};

// Carries numbers between a test and its children.
class Pipe {
public:
    Pipe();
    void put(std::uint32_t number = 0) const;
    std::uint32_t take() const;  // NOLINT(modernize-use-nodiscard): often only a signal
    [[nodiscard]] int write_end() const { return write_.get(); }

private:
    Fd read_;
    Fd write_;
};

// Has this thread in a new network namespace, with `lo` down, for as long as it lives.
class Namespace {
public:
    Namespace();
    Namespace(const Namespace&) = delete;
    Namespace& operator=(const Namespace&) = delete;
    ~Namespace();

    // If not, the test is to be skipped, and this has said why.
    [[nodiscard]] bool entered() const { return static_cast<bool>(own_); }
    void enter() const;
    [[nodiscard]] std::string path() const;
    // Runs `ip` in this namespace, and stays there.
    void ip(const std::string& arguments) const;

private:
    Fd before_;
    Fd own_;
};

}  // namespace urxe::broker::test
