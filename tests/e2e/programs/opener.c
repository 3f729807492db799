/* Opens and closes the device, which may fail, until its input ends. Then it must work. */
#include "common.h"

#include <poll.h>
#include <unistd.h>

int main(void) {
    static struct loop loop;
    struct ibv_device** devices = ibv_get_device_list(NULL);
    CHECK(devices);
    struct ibv_device** device = devices;
    while (*device && strcmp(ibv_get_device_name(*device), "urxe0") != 0) {
        ++device;
    }
    CHECK(*device);
    puts("opening");
    fflush(stdout);
    for (struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN}; poll(&input, 1, 0) == 0;) {
        struct ibv_context* context = ibv_open_device(*device);
        CHECK(!context || ibv_close_device(context) == 0);
    }
    ibv_free_device_list(devices);
    open_loop(&loop);
    transfer(&loop, 1);
    close_loop(&loop);
    return 0;
}
