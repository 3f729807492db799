// `urxe broker`: the process that clients start when they find none.
#include "net/broker/server/serve.h"
#include "net/cm/service.h"
#include "tools/urxe/commands.h"

namespace urxe::cli {

void add_broker(Command urxe) {
    urxe.add("broker", "Serve the device until it is idle").hidden().action([] {
        return broker::serve(cm::make_service);
    });
}

}  // namespace urxe::cli
