#include "net/broker/service_client.h"

#include "net/broker/dial.h"

namespace urxe::broker {

Result<Fd> connect_to_service(const DeviceOptions& options) {
    return dial(Role::service, options).map([](const Greeted& greeted) {
        return greeted.channel->release();
    });
}

}  // namespace urxe::broker
