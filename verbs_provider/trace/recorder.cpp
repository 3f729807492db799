#include "verbs_provider/trace/recorder.h"

#include "net/os/environment.h"
#include "net/os/files.h"
#include "net/os/futex_lock.h"
#include "net/os/log.h"
#include "net/os/per_process.h"
#include "net/tap/trace_file.h"
#include "pool/limits.h"
#include "verbs_provider/trace/format.h"
#include "verbs_provider/trace/timeline.h"
#include "verbs_provider/trace/trace.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

namespace urxe::provider::trace {
namespace {

TraceFile* open_trace_file() noexcept {
    TraceFile* opened = nullptr;
    quietly([&] {
        const char* path = find_variable("URXE_TRACE");
        if (path == nullptr || *path == '\0') {
            return;
        }
        const auto size = parse_size(read_variable("URXE_TRACE_SIZE"));
        if (auto file = TraceFile::open(path, size.value_or(TraceFile::default_size))) {
            opened = new TraceFile(std::move(*file));
        } else {
            log::warn("this process is not traced: {}", file.error().reason);
        }
    });
    return opened;
}

// Never closed, and shared with forked children.
TraceFile* trace_file() noexcept {
    static TraceFile* const file = open_trace_file();
    return file;
}

const Format& file_format() {
    return trace_file()->is_json() ? json_format : text_format;
}

std::string command_line() {
    constexpr std::size_t longest = 200;
    std::string words = read_file("/proc/self/cmdline").value_or(program_invocation_short_name);
    words.resize(std::min(words.find_last_not_of('\0') + 1, longest));
    std::ranges::replace(words, '\0', ' ');
    return words;
}

// Apart from the Recorder, since a call may be refused within its turn.
struct Reasons {
    std::mutex mutex;
    std::map<const void*, std::string> by_thread;
};

}  // namespace

struct Recorder {
    struct Run {
        std::uint64_t end;  // of its record in the file
        std::uint64_t count;
    };

    FutexLock lock;
    Stamp stamp;
    std::string records;  // of the turn
    Timeline timeline{records, stamp};
    bool has_named_process = false;
    std::map<const void*, std::map<std::uintptr_t, Run>> runs;  // by thread and source
};

bool is_on() noexcept {
    return trace_file() != nullptr;
}

int descriptor() noexcept {
    return is_on() ? trace_file()->descriptor().get() : -1;
}

void note_reason(std::string_view reason) noexcept {
    if (is_on()) {
        quietly([&] {
            Reasons& reasons = PerProcess<Reasons>::get();
            const std::scoped_lock lock(reasons.mutex);
            reasons.by_thread[this_thread()] = reason;
        });
    }
}

void note_unsupported(std::string_view verb, std::string_view reason) noexcept {
    if (is_on()) {
        note_reason(reason);
        quietly([&] { Turn().write({.name = verb, .result = failure_text(EOPNOTSUPP)}); });
    }
}

std::string failure_text(int error) {
    const char* name = ::strerrorname_np(error);
    std::string text = name != nullptr ? name : std::to_string(error);
    Reasons& reasons = PerProcess<Reasons>::get();
    const std::scoped_lock lock(reasons.mutex);
    if (const auto noted = reasons.by_thread.extract(this_thread())) {
        text += fmt::format(" ({})", noted.mapped());
    }
    return text;
}

std::string status_text(int error) {
    return error != 0 ? failure_text(error) : "0";
}

Turn::Turn() : recorder_(&PerProcess<Recorder>::get()) {
    if (recorder_->lock.is_held_by_this_thread()) {
        recorder_ = nullptr;
    } else {
        recorder_->lock.lock();
    }
}

Turn::~Turn() {
    if (recorder_ == nullptr) {
        return;
    }
    quietly([this] { flush(); });
    quietly([this] {
        if (has_file_) {
            trace_file()->unlock();
        }
        recorder_->lock.unlock();
    });
}

void Turn::begin() {
    if (recorder_ == nullptr || std::exchange(has_begun_, true)) {
        return;
    }
    has_file_ = trace_file()->lock();
    recorder_->stamp = {::getpid(), ::gettid(), std::chrono::steady_clock::now(),
                        std::chrono::system_clock::now()};
    if (has_file_ && !std::exchange(recorder_->has_named_process, true)) {
        recorder_->records += file_format().process(recorder_->stamp, command_line());
    }
}

void Turn::write(const Call& call) {
    begin();
    if (has_file_) {
        recorder_->runs.erase(this_thread());
        recorder_->records += file_format().call(recorder_->stamp, call);
    }
}

Timeline* Turn::timeline() {
    begin();
    return recorder_ != nullptr && trace_file()->is_json() ? &recorder_->timeline : nullptr;
}

// The count is kept right in the file, since the program may be killed while it spins.
bool Turn::continue_run(std::uintptr_t source) {
    if (recorder_ == nullptr) {
        return true;
    }
    auto& runs = recorder_->runs[this_thread()];
    const auto found = runs.find(source);
    if (found == runs.end()) {
        return false;
    }
    trace_file()->amend(found->second.end, file_format().count(++found->second.count));
    return true;
}

void Turn::start_run(std::uintptr_t source, const Call& call) {
    begin();
    if (has_file_) {
        recorder_->records += file_format().run(recorder_->stamp, call) + file_format().count(1);
        if (const auto end = flush()) {
            recorder_->runs[this_thread()][source] = {*end, 1};
        }
    }
}

std::optional<std::uint64_t> Turn::flush() {
    std::string records = std::exchange(recorder_->records, {});
    return has_file_ && !records.empty() ? trace_file()->append(std::move(records)) : std::nullopt;
}

}  // namespace urxe::provider::trace
