// The handles that live on one context, with where they were made, for finding leaks.
#pragma once

#include "rxe/list.h"
#include "verbs_provider/check/origin.h"

#include <cstdint>
#include <string_view>
#include <unordered_map>

namespace urxe::provider::check {

// It has a lock of its own: the program may exit from a signal handler that interrupted a verb.
class Census : public ListHook {
public:
    Census();
    Census(const Census&) = delete;
    Census& operator=(const Census&) = delete;
    ~Census();

    // `type` is a constant.
    void add(const void* handle, std::string_view type);
    void remove(const void* handle);

    // How far a handle has come. It never goes back.
    enum class Stage : std::uint8_t {
        made,
        polled,     // a CQ that has given a completion
        connected,  // a QP that has reached RTR
    };
    void advance(const void* handle, Stage stage);

    void report_at_close() const;

private:
    struct Entry {
        std::string_view type;
        Origin origin;
        Stage stage = Stage::made;
    };

    [[gnu::destructor]] static void report_all_at_exit();
    [[nodiscard]] bool is_harmless(const Entry& entry) const;
    void report_at_exit() const;
    void report(std::string_view when) const;

    std::unordered_map<const void*, Entry> entries_;
    bool opened_by_librdmacm_ = Origin::here().is_through_librdmacm();
    bool ever_connected_ = false;
    bool began_to_free_ = false;  // since the last QP was connected
};

}  // namespace urxe::provider::check
