// The handles that live on one context, with where they were made, for finding leaks.
#pragma once

#include "rxe/list.h"
#include "verbs_provider/check/call_site.h"

#include <cstdint>
#include <string_view>
#include <unordered_map>

namespace urxe::provider::check {

// It has a lock of its own: the program may exit from a signal handler that interrupted a verb.
class LeakCheck : public ListHook {
public:
    LeakCheck();
    LeakCheck(const LeakCheck&) = delete;
    LeakCheck& operator=(const LeakCheck&) = delete;
    ~LeakCheck();

    // `type` must outlive this object.
    void add(const void* handle, std::string_view type);
    void remove(const void* handle);
    // Where it was made, if that is known.
    [[nodiscard]] CallSite site_of(const void* handle) const;

    // How far a handle has come. It never goes back.
    enum class Stage : std::uint8_t {
        made,
        polled,     // a CQ that has given a completion
        connected,  // a QP that has reached RTR
    };
    void advance(const void* handle, Stage stage);

    void report_at_close();

private:
    struct Entry {
        std::string_view type;
        CallSite site;
        Stage stage = Stage::made;
    };

    // A report takes this out, and goes on without the lock. Finding source lines calls munmap,
    // whose hook waits for the engine's lock, and the holder of that may be waiting for this one.
    struct Record {
        [[nodiscard]] bool is_harmless(const Entry& entry) const;
        void report_at_exit() const;
        void report(std::string_view when) const;

        std::unordered_map<const void*, Entry> entries;
        bool opened_by_librdmacm = false;
        bool ever_connected = false;
        bool began_to_free = false;  // since the last QP was connected
    };

    [[gnu::destructor]] static void report_all_at_exit();

    Record record_;
};

}  // namespace urxe::provider::check
