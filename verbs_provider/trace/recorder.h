// Writes this process's records into the trace. Each is in the file when its call returns.
#pragma once

#include "net/os/cancellation.h"
#include "net/os/errno_kept.h"
#include "verbs_provider/trace/call.h"

#include <cerrno>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>

namespace urxe::provider::trace {

class Timeline;
struct Recorder;

// Tracing changes nothing for the program: without memory, a record is left out.
void quietly(const auto& step) noexcept {
    const CancellationDeferred deferred;
    const ErrnoKept errno_kept;
    try {
        step();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the log needs memory too
    }
}

// "EINVAL", with the reason that was noted in this thread's call.
std::string failure_text(int error);
// That, or "0" for no error.
std::string status_text(int error);

// One thread's turn at the file. Its records get their time once no other thread or process can
// write, so the file is in the order of time.
class Turn {
public:
    Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    // Locks the file and takes the time now. If that comes before a call that others can react to,
    // the call's record precedes theirs.
    void begin();
    void write(const Call& call);
    // Null unless the trace is JSON.
    Timeline* timeline();

    // A run is the calls that find one CQ or channel empty, until the thread makes any other call.
    // False if there is none yet.
    bool continue_run(std::uintptr_t source);
    void start_run(std::uintptr_t source, const Call& call);

private:
    std::optional<std::uint64_t> flush();

    Recorder* recorder_;  // null in a signal handler that interrupted a turn
    bool has_begun_ = false;
    bool has_file_ = false;
};

// Runs `verb` within a turn, and then `record(turn, result)`.
template <class Verb, class Record>
auto in_turn(const Verb& verb, const Record& record) {
    std::optional<Turn> turn;
    quietly([&] { turn.emplace().begin(); });
    const auto result = verb();
    if (turn) {
        quietly([&] { record(*turn, result); });
    }
    return result;
}

// For a call that has found nothing. `describe` gives the Call.
void record_empty(std::uintptr_t source, const auto& describe) {
    quietly([&] {
        if (Turn turn; !turn.continue_run(source)) {
            turn.start_run(source, describe());
        }
    });
}

}  // namespace urxe::provider::trace
