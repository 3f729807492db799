#include "tools/broker/cm/service.h"

#include "net/control/packet.h"
#include "net/os/log.h"
#include "rxe/cm/codec.h"
#include "tools/broker/cm/client.h"
#include "tools/broker/cm/resolution.h"

#include <sys/socket.h>

namespace urxe::cm {
namespace {

class BrokerHost final : public Host {
public:
    explicit BrokerHost(broker::ServiceHost& broker) : broker_(&broker) {}

    [[nodiscard]] Time now() const override { return broker::EventLoop::now(); }
    [[nodiscard]] std::uint64_t guid() const override { return broker_->info().guid; }
    [[nodiscard]] const Port& port() const override { return broker_->port(); }
    [[nodiscard]] bool reaches_network() const override { return broker_->reaches_network(); }

    [[nodiscard]] Result<Gid> source_towards(const SocketAddress& destination) const override {
        return routed_source(destination.ip, interface());
    }

    // A MAD that cannot leave is as good as lost, and the agent copes with that.
    void send(const Route& route, Bytes mad) override {
        const Burst datagram{.header = {.service = Service::ud,
                                        .destination = gsi_qpn,
                                        .psn = next_psn_ += 1,
                                        .qkey = gsi_qkey,
                                        .source = gsi_qpn},
                             .payload = Payload(mad)};
        if (const Status sent = broker_->send_management(route, datagram); !sent) {
            log::info("a CM message for {} was not sent: {}", route.destination,
                      sent.error().reason);
        }
    }

private:
    // A device that reaches the network is on one interface.
    [[nodiscard]] std::uint32_t interface() const {
        const auto& gids = port().gids;
        const auto entry = std::ranges::find_if_not(gids, &Gid::is_zero, &GidEntry::gid);
        return entry == gids.end() ? 0 : entry->ifindex;
    }

    broker::ServiceHost* broker_;
    Psn next_psn_;
};

std::function<void()> ringer(broker::Packet& packet) {
    if (packet.descriptors.empty()) {
        return {};
    }
    return [bell = std::make_shared<Fd>(std::move(packet.descriptors.front()))] {
        ::send(bell->get(), "!", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    };
}

class ManagerService final : public broker::Service {
public:
    explicit ManagerService(broker::ServiceHost& broker)
        : host_(broker),
          counters_(&broker.counters()),
          manager_(host_, *counters_, std::random_device()()),
          timer_(broker.loop(), [this] { advance(); }) {}

    void accept(std::unique_ptr<broker::ServiceConnection> connection) override {
        const auto process = processes_.emplace(processes_.end(), std::move(connection), manager_);
        process->connection->when(broker::Readiness::readable, [this, process] { serve(process); });
        process->connection->when_process_exits([this, process] { drop(process); });
    }

    void receive(const Route& route, const Burst& datagram) override {
        MadBytes mad{};
        if (datagram.header.qkey != gsi_qkey) {
            counters_->add(Counter::drop_bad_qkey);
        } else if (datagram.payload.size() != mad.size()) {
            counters_->add(Counter::drop_malformed);
        } else {
            Payload(datagram.payload).copy_to(mad);
            manager_.receive(route, mad);
            advance();
        }
    }

    void port_changed(const Port& before) override {
        for (Process& process : processes_) {
            process.client.port_changed(before);
        }
    }

    // The programs take the end of their connections for the removal.
    void device_removed() override {
        processes_.clear();
        advance();
    }

private:
    struct Process {
        Process(std::unique_ptr<broker::ServiceConnection> opened, Manager& manager)
            : connection(std::move(opened)), client(manager) {}

        std::unique_ptr<broker::ServiceConnection> connection;
        Client client;
    };
    using Processes = std::list<Process>;

    // A program waits for each reply, so there is always room for it.
    void serve(Processes::iterator process) {
        const int socket = process->connection->descriptor();
        Result<broker::Packet> packet = broker::receive_packet(socket);
        if (!packet && packet.error().code == EAGAIN) {
            return;
        }
        if (!packet && packet.error().code != EMFILE) {
            drop(process);
            return;
        }
        // The packet that EMFILE has cost can only have asked to open a channel.
        const Reply reply =
            packet ? process->client.serve(from_bytes<Request>(packet->bytes), ringer(*packet))
                   : process->client.serve({.type = Request::Type::open_channel});
        advance();
        const Bytes bytes = bytes_of(reply);
        if (!broker::send_packet(socket, {.bytes = {bytes.begin(), bytes.end()}})) {
            drop(process);
        }
    }

    void drop(Processes::iterator process) {
        processes_.erase(process);
        advance();
    }

    void advance() {
        manager_.advance();
        timer_.set(manager_.deadline());
    }

    BrokerHost host_;
    Counters* counters_;
    Manager manager_;
    broker::Timer timer_;
    Processes processes_;
};

}  // namespace

std::unique_ptr<broker::Service> make_service(broker::ServiceHost& host) {
    return std::make_unique<ManagerService>(host);
}

}  // namespace urxe::cm
