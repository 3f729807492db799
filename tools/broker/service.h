// How the connection manager lives in the broker: what it is told, and what it may ask for.
#pragma once

#include "base/error.h"
#include "net/control/device_info.h"
#include "rxe/counters.h"
#include "rxe/port.h"
#include "rxe/wire/burst.h"
#include "rxe/wire/route.h"
#include "tools/broker/event_loop.h"

#include <functional>
#include <memory>

namespace urxe::broker {

// The broker's end of what `connect_to_service` opened: a non-blocking SOCK_SEQPACKET socket, past
// its greeting. It keeps the device alive, and closes when destroyed, which any callback may do.
class ServiceConnection {
public:
    ServiceConnection() = default;
    ServiceConnection(const ServiceConnection&) = delete;
    ServiceConnection& operator=(const ServiceConnection&) = delete;
    virtual ~ServiceConnection() = default;

    [[nodiscard]] virtual int descriptor() const = 0;

    // Calls back for as long as the socket is ready. An empty callback ends the interest.
    virtual void when(Readiness readiness, Callback callback) = 0;

    // Calls back once when the process that connected has died. A child of it may still hold the
    // socket. On a kernel without pidfd, only the hang-up tells.
    virtual void when_process_exits(Callback callback) = 0;
};

class ServiceHost {
public:
    ServiceHost() = default;
    ServiceHost(const ServiceHost&) = delete;
    ServiceHost& operator=(const ServiceHost&) = delete;
    virtual ~ServiceHost() = default;

    // For the service's own Timer, and a Watch on any descriptor that it makes or is sent.
    virtual EventLoop& loop() = 0;

    [[nodiscard]] virtual const DeviceInfo& info() const = 0;
    [[nodiscard]] virtual const Port& port() const = 0;
    virtual Counters& counters() = 0;

    // Whether the device has a way to other hosts, which takes --netdev.
    [[nodiscard]] virtual bool reaches_network() const = 0;

    // Sends one UD packet to the QP1 of `route.destination`. To an address of this device it comes
    // back through `Service::receive`, after the current callback has returned. ENETUNREACH if
    // there is no way.
    virtual Status send_management(const Route& route, const Burst& datagram) = 0;
};

// Made when the device comes up, and destroyed with it.
class Service {
public:
    Service() = default;
    Service(const Service&) = delete;
    Service& operator=(const Service&) = delete;
    virtual ~Service() = default;

    virtual void accept(std::unique_ptr<ServiceConnection> connection) = 0;

    // One UD packet for QP1. Its Q_Key and its payload are unchecked.
    virtual void receive(const Route& route, const Burst& datagram) = 0;

    // The host's `port` is already the new one.
    virtual void port_changed(const Port& before) = 0;

    // The device is being removed. Packets sent to the network now still leave, and messages
    // written now can still be read; then the service is destroyed.
    virtual void device_removed() = 0;
};

using ServiceFactory = std::function<std::unique_ptr<Service>(ServiceHost&)>;

}  // namespace urxe::broker
