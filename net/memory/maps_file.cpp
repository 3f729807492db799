#include "net/memory/maps_file.h"

#include "net/os/set_aside.h"

#include <pthread.h>

namespace urxe {
namespace {

constinit std::atomic<Fd*> kept_maps_file = nullptr;

[[gnu::constructor]] void close_maps_file_in_children() {
    pthread_atfork(nullptr, nullptr, [] { delete kept_maps_file.exchange(nullptr); });
}

}  // namespace

void keep_maps_file() {
    if (Fd file = kept_maps_file == nullptr ? open_maps_file() : Fd()) {
        auto* made = new Fd(set_aside(std::move(file)));
        if (Fd* none = nullptr; !kept_maps_file.compare_exchange_strong(none, made)) {
            delete made;
        }
    }
}

Fd open_maps_file() {
    Fd file(::open("/proc/self/maps", O_RDONLY | O_CLOEXEC));
    if (const Fd* kept = kept_maps_file; !file && kept != nullptr) {
        return Fd(::fcntl(kept->get(), F_DUPFD_CLOEXEC, 0));
    }
    return file;
}

}  // namespace urxe
