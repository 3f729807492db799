// A link with one path, which passes each burst on at once. Nothing arrives through it.
#pragma once

#include "net/link.h"

namespace urxe {

class SendOnlyLink final : public Link {
public:
    explicit SendOnlyLink(std::shared_ptr<Path> path) : path_(std::move(path)) {}

    Result<std::shared_ptr<Path>> path_to(const Route& /*route*/, Qpn /*destination*/) override {
        return path_;
    }
    bool poll(Receiver& /*receiver*/) override { return false; }
    void look_everywhere() override {}
    void flush() override {}
    bool prepare_to_sleep(std::vector<pollfd>& /*descriptors*/) override { return true; }

private:
    std::shared_ptr<Path> path_;
};

}  // namespace urxe
