// The link between QPs of one process: a function call, and one copy.
#pragma once

#include "net/link.h"

namespace urxe {

class DirectLink final : public Link {
public:
    explicit DirectLink(Receiver& receiver) : path_(std::make_shared<DirectPath>(receiver)) {}

    Result<std::shared_ptr<Path>> path_to(const Route& /*route*/, Qpn /*destination*/) override {
        return path_;
    }
    bool poll(Receiver& /*receiver*/) override { return false; }
    void look_everywhere() override {}
    void flush() override {}
    bool prepare_to_sleep(std::vector<pollfd>& /*descriptors*/) override { return true; }

private:
    class DirectPath final : public Path {
    public:
        explicit DirectPath(Receiver& receiver) : Path(Medium::lossless), receiver_(receiver) {}

        bool has_room(std::uint32_t /*bytes*/) override { return true; }
        void send(const Route& route, const Burst& burst) override {
            receiver_.receive(route, burst);
        }

    private:
        Receiver& receiver_;
    };

    std::shared_ptr<Path> path_;
};

}  // namespace urxe
