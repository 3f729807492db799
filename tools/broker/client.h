// One connection to the broker, from its Hello on: reads its requests and answers them.
#pragma once

#include "net/control/protocol.h"
#include "tools/broker/exit_watch.h"
#include "tools/broker/groups.h"
#include "tools/broker/last_words.h"
#include "tools/broker/mailbox.h"

#include <ranges>
#include <type_traits>
#include <utility>

namespace urxe::broker {

struct Process;
class Server;
class SharedXrc;
class ProcessTable;

// For a lack of descriptors, it says that they are the broker's.
reply::Refused refusal(Error error);

enum class Access : std::uint8_t {
    none,   // another user, until it has shown a secret
    guest,  // may use the device
    owner,  // may administer it too
};

// Whatever is malformed, or out of place for the client's role, ends the connection.
class Client {
public:
    Client(Server& server, ClientId id, std::int32_t pid, Access access, Fd socket);
    Client(const Client&) = delete;
    Client& operator=(const Client&) = delete;
    ~Client();

    [[nodiscard]] std::optional<Role> role() const { return role_; }
    [[nodiscard]] Access access() const { return access_; }
    // Whether this client was admitted, and has this secret.
    [[nodiscard]] bool has_secret(std::string_view secret) const;
    // A lease outlasts a removed device, but no longer holds one.
    [[nodiscard]] bool holds_device() const { return holds_device_; }
    void lose_device(const std::string& reason);

    // Takes what another client said about its QPs, if this one asked.
    void take_report(ClientId from, request::Report report);

private:
    enum class Next : std::uint8_t { go_on, wait, end };

    // Set in the ticket of a control connection. A ticket without it is a process's ClientId.
    static constexpr std::uint32_t control_ticket = 1U << 31;

    void read_some();
    void read_all_and_end();
    Next read_one();
    template <class Message>
    bool dispatch(Message& message);
    Next greet(Packet packet);
    Result<Reply> admit(request::Hello& hello);
    Result<Reply> open_session(DeviceInfo info);
    Result<Reply> resume_session(ClientId process);
    Fd attach(Process& process);

    void send(Reply reply);
    template <class T>
    void answer(Result<T> result);

    // client_session.cpp
    void serve(request::OpenShare& request);
    void serve(request::CloseShare& request);
    void serve(request::Charge& request);
    void serve(request::AcquireBlock& request);
    void serve(request::Join& request);
    void serve(request::Leave& request);
    void serve(request::Multicast& request);
    void serve(request::Inquire& request);
    void serve(request::Report& request);
    void serve(request::ShareCapture& request);
    void serve(request::OpenDomain& request);
    void serve(request::CloseDomain& request);
    void serve(request::HoldTarget& request);
    void serve(request::ReleaseTarget& request);
    void serve(request::ModifyTarget& request);
    void serve(request::QueryTarget& request);
    void serve(request::Relay& request);
    void serve(request::TargetProgress& request);
    void serve(request::TargetRaised& request);
    void serve(request::LastProgress& request);
    void serve(request::Resumed& request);
    void serve(request::OpenCmChannel& request);
    void serve(request::CloseCmChannel& request);
    void serve(request::RunCmCommand& request);

    // client_control.cpp
    void administer(request::ConfigureGroup& request);
    void administer(request::HoldGroup& request);
    void administer(request::LeaveLastWords& request);
    void administer(request::SetLimits& request);
    void administer(request::RemoveGroup& request);
    void administer(request::ShowGroups& request);
    void administer(request::ShowDevice& request);
    void administer(request::ShowProcesses& request);
    void administer(request::RemoveDevice& request);
    void administer(request::SetPacketFaults& request);
    void administer(request::Partition& request);
    void administer(request::Heal& request);
    void administer(request::HoldPortDown& request);
    void administer(request::FailQp& request);
    void administer(request::FailCreation& request);

    [[nodiscard]] Status need_device() const;
    ProcessTable& process_table();
    SharedXrc& xrc();

    Server& server_;
    ClientId id_;
    std::int32_t pid_;
    Access access_;
    std::string secret_;
    std::unique_ptr<Mailbox> mailbox_;
    std::optional<Role> role_;
    bool holds_device_ = false;
    bool wants_reports_ = false;
    LastWords last_words_;
    std::optional<ExitWatch> exit_watch_;
    ClientId process_{};        // of a session, which keeps it from one broker to the next
    std::uint64_t serial_ = 0;  // of the request that is being served, if it has one
    std::vector<std::unique_ptr<Share>> held_groups_;
};

template <class T>
void Client::answer(Result<T> result) {
    if (!result) {
        send(refusal(std::move(result.error())));
    } else if constexpr (std::is_void_v<T>) {
        send(reply::Done{});
    } else if constexpr (std::ranges::range<T>) {
        for (auto& item : *result) {
            send(std::move(item));
        }
        send(reply::Done{});
    } else {
        send(std::move(*result));
    }
}

}  // namespace urxe::broker
