// The broker's life: it takes connections, brings the device up for them, and leaves when idle.
#pragma once

#include "tools/broker/client.h"
#include "tools/broker/shared_device.h"

#include <deque>

namespace urxe::broker {

class Server {
public:
    // If there is no `sysfs_root`, whoever needs the device is told why.
    Server(EventLoop& loop, Fd listener, std::string instance, Result<std::string> sysfs_root);
    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;
    ~Server();

    // The rest is for its clients.

    EventLoop& loop() { return loop_; }
    Groups& groups() { return groups_; }
    SharedDevice* device() { return device_.get(); }
    void add_client(Fd socket, Access access);
    Client* find(ClientId id);
    void drop(ClientId id);
    // Whether the Hello brings the journal of the running device.
    [[nodiscard]] bool is_survivor(const request::Hello& hello);
    Result<DeviceFiles> files_for(ClientId process);
    void save_groups();
    [[nodiscard]] bool knows_secret(std::string_view secret) const;

    // Has the limits, and the device with these options, ready for a newcomer. What nobody is
    // using makes way.
    Status prepare_for(request::Hello& hello, Access access);
    Status yield_to_version(const std::string& version, Access access);
    void remove_device(const std::string& reason);

    // To be called when the device may have gained its first user, or lost its last.
    void review_lifetime();

private:
    void listen();
    void accept();
    void refuse_for_lack_of_descriptors();
    Status receive_survivor(request::Hello& hello);
    Status await_survivors();
    Status take_over(const DeviceFiles& files);
    void review_absentees();
    [[nodiscard]] std::size_t count_admitted() const;
    [[nodiscard]] bool is_device_held() const;
    void tick();
    void end_lingering();
    void leave_if_unneeded();

    EventLoop& loop_;
    Fd listener_;
    Watch listener_watch_;
    Fd reserve_descriptor_;  // makes room to tell a newcomer that there is none
    std::string instance_;
    Fd marker_;
    // Until then a newcomer waits for the survivors that hold the marker.
    Time awaits_survivors_until_;
    bool has_searched_ = false;
    Result<std::string> sysfs_root_;
    Timer accept_pause_;
    Timer linger_;
    Timer tick_;
    Timer absentees_;  // set while there are any
    Groups groups_;
    std::uint32_t clients_seen_ = 0;
    std::unique_ptr<SharedDevice> device_;
    std::map<ClientId, std::unique_ptr<Client>> clients_;
    std::deque<ClientId> latest_strangers_;  // other users' connections, oldest first
};

}  // namespace urxe::broker
