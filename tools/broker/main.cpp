// The broker, which a device's first process starts.
#include "tools/broker/cm/service.h"
#include "tools/broker/serve.h"

int main() {
    return urxe::broker::serve(urxe::cm::make_service);
}
