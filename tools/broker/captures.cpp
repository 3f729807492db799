#include "tools/broker/captures.h"

#include "net/tap/capture_senders.h"

#include <sys/stat.h>

namespace urxe::broker {

Status Captures::add(ClientId process, Fd file) {
    struct stat status{};
    if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
        return fail(EINVAL, "a capture must go to a regular file");
    }
    remove(process);
    const auto entry =
        files_.try_emplace({status.st_dev, status.st_ino}, Shared{Capture(std::move(file))}).first;
    entry->second.processes.insert(process);
    return {};
}

void Captures::remove(ClientId process) {
    for (auto& [identity, file] : files_) {
        file.processes.erase(process);
    }
    std::erase_if(files_, [](const auto& entry) { return entry.second.processes.empty(); });
}

void Captures::record(const Route& route, const Burst& burst) {
    for (auto& [identity, file] : files_) {
        file.capture.record(route, burst);
    }
}

void Captures::record_received(const Route& route, const Burst& burst) {
    for (auto& [identity, file] : files_) {
        if (!is_announced_sender(file.capture.file(), route.source)) {
            file.capture.record(route, burst);
        }
    }
}

}  // namespace urxe::broker
