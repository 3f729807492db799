#include "net/control/service_client.h"

#include "net/control/dial.h"

namespace urxe::broker {

Result<Fd> connect_to_service(const DeviceOptions& options) {
    return dial(Role::service, options).map([](const Greeted& greeted) {
        return greeted.channel->release();
    });
}

}  // namespace urxe::broker
