#include "net/tap/trace_file.h"

#include "base/words.h"
#include "net/control/identity.h"
#include "net/os/log.h"
#include "net/tap/record_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <iterator>
#include <tuple>

namespace urxe {
namespace {

constexpr std::uint64_t room_for_last_note = 128;

// A write beyond it would kill the program, which may lower it at any time.
std::uint64_t largest_file_allowed() {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    ::getrlimit(RLIMIT_FSIZE, &limit);
    return limit.rlim_cur;
}

// Each process that has the file open shares this lock. It is the byte after that of FileLock.
struct flock writers_lock(short type) {
    return {.l_type = type, .l_whence = SEEK_SET, .l_start = (off_t{1} << 61) + 1, .l_len = 1};
}

}  // namespace

TraceFile::TraceFile(Fd file, bool is_json, std::uint64_t most_bytes)
    : file_(std::move(file)), is_json_(is_json), most_bytes_(most_bytes) {}

Result<TraceFile> TraceFile::open(const std::string& path, std::uint64_t most_bytes) {
    Result<RecordFile> opened =
        open_record_file("trace", path, trace_flags, broker::find_spare_trace());
    URXE_TRY(opened);
    Fd file = std::move(opened->file);
    const struct flock shared = writers_lock(F_RDLCK);
    ::fcntl(file.get(), F_OFD_SETLK, &shared);
    TraceFile trace(std::move(file), lower_case(path).ends_with(".json"), most_bytes);
    if (opened->size == 0 && trace.lock()) {
        trace.append("");
        trace.unlock();
    }
    return trace;
}

Status TraceFile::start_afresh() {
    if (!lock_.acquire(file_)) {
        return {};
    }
    Status status;
    if (struct flock other = writers_lock(F_WRLCK);
        ::fcntl(file_.get(), F_OFD_GETLK, &other) != 0 || other.l_type == F_UNLCK) {
        if (::ftruncate(file_.get(), 0) == 0) {
            append("");
        } else {
            status = fail_errno("cannot empty the trace file");
        }
    }
    unlock();
    return status;
}

std::string_view TraceFile::opening() const {
    return is_json_ ? R"({"displayTimeUnit":"ns","traceEvents":[)" : "";
}

std::string_view TraceFile::closing() const {
    return is_json_ ? "\n]}\n" : "";
}

std::string TraceFile::last_note() const {
    constexpr std::string_view note = "the trace ends here: it has reached its --trace-size";
    return is_json_ ? fmt::format("\n],\"otherData\":{{\"truncated\":\"{}\"}}}}", note)
                    : std::string(note);
}

bool TraceFile::lock() {
    return !has_ended_ && lock_.acquire(file_);
}

bool TraceFile::is_closing_at(std::uint64_t place) const {
    std::string found(closing().size(), ' ');
    return found.empty() || (::pread(file_.get(), found.data(), found.size(),
                                     static_cast<off_t>(place)) == std::ssize(found) &&
                             found == closing());
}

bool TraceFile::write_at(std::uint64_t place, std::string_view text) const {
    return place + text.size() <= largest_file_allowed() &&
           ::pwrite(file_.get(), text.data(), text.size(), static_cast<off_t>(place)) ==
               std::ssize(text);
}

std::optional<std::uint64_t> TraceFile::append(std::string records) {
    struct stat status{};
    const std::uint64_t size = ::fstat(file_.get(), &status) == 0 ? status.st_size : most_bytes_;
    const bool has_begun = size >= opening().size() + closing().size();
    const std::uint64_t place = has_begun ? size - closing().size() : 0;
    // A command with a smaller size may have ended it.
    if (size >= most_bytes_ || (has_begun && !is_closing_at(place))) {
        has_ended_ = true;
        return std::nullopt;
    }
    if (place <= opening().size() && records.starts_with(',')) {
        records.front() = ' ';
    }
    records.insert(0, has_begun ? "" : opening());
    const std::uint64_t end = place + records.size();

    if (end + room_for_last_note > most_bytes_) {
        // Filling the file to its last byte tells the other processes.
        has_ended_ = true;
        std::ignore = write_at(place, fmt::format("{:{}}\n", last_note(), most_bytes_ - place - 1));
        log::warn("the trace ends here, at {} bytes; --trace-size sets that", most_bytes_);
        return std::nullopt;
    }
    if (!write_at(place, records.append(closing()))) {
        has_ended_ = true;
        std::ignore =
            ::ftruncate(file_.get(), static_cast<off_t>(size)) == 0 && write_at(place, closing());
        log::warn("the trace ends here: the disk is full, or `ulimit -f` is reached");
        return std::nullopt;
    }
    return end;
}

void TraceFile::amend(std::uint64_t end, std::string_view text) const {
    std::ignore = write_at(end - text.size(), text);
}

}  // namespace urxe
