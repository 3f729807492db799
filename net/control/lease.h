// A connection that keeps a device alive without using it.
#pragma once

#include "base/error.h"
#include "net/control/device_info.h"
#include "net/control/options.h"
#include "pool/limits.h"

#include <memory>
#include <string>

namespace urxe::broker {

class BrokerSocket;
struct DeviceFiles;
enum class Role : std::uint8_t;

// One close-on-exec descriptor, which a forked child shares.
class Lease {
public:
    // Starts the device if there is none.
    static Result<Lease> take(const DeviceOptions& options);
    // One that can be renewed. Not for a process that has a session, whose locks its end would
    // drop.
    static Result<Lease> take_lasting(const DeviceOptions& options);

    Lease(Lease&&) noexcept;
    Lease& operator=(Lease&&) noexcept;
    ~Lease();

    [[nodiscard]] const DeviceInfo& device() const { return device_; }

    // False once the device has been removed, or the program has closed the descriptor. A new
    // lease then brings up a fresh device.
    [[nodiscard]] bool is_current() const;
    // Readable once it is not.
    [[nodiscard]] int descriptor() const;
    // After the broker's death: goes on with the same device, and starts a broker if need be. EIDRM
    // if the device has ended.
    Status renew();

    // Makes a throw-away group below `parent`, or below this process's real cgroup if that is
    // empty, and returns its path, for URXE_CGROUP. It lasts while this lease or a context uses it.
    Result<std::string> make_throwaway_group(const std::string& parent, const Limits& limits);
    // The same group, on another device.
    Status hold_group(const std::string& path);

private:
    Lease();
    static Result<Lease> take_as(Role role, const DeviceOptions& options);

    std::unique_ptr<BrokerSocket> socket_;
    DeviceOptions options_;
    DeviceInfo device_;
    std::unique_ptr<DeviceFiles> files_;
    std::string held_group_;
};

}  // namespace urxe::broker
