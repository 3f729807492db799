// Opens the file that all processes of a command append their records to.
#pragma once

#include "base/error.h"
#include "net/os/fd.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <string>
#include <string_view>
#include <utility>

namespace urxe {

struct RecordFile {
    Fd file;
    off_t size;  // when it was opened
};

// `spare` is an inherited descriptor of it, or -1. `kind` is what messages call the file.
inline Result<RecordFile> open_record_file(std::string_view kind, const std::string& path,
                                           int flags, int spare) {
    Fd file(::open(path.c_str(), flags | O_CLOEXEC | (spare < 0 ? O_CREAT : 0), 0666));
    if (!file && spare >= 0) {
        file = Fd(::fcntl(spare, F_DUPFD_CLOEXEC, 0));
    }
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0) {
        return fail_errno(fmt::format("cannot open the {} file {}", kind, path));
    }
    // A pipe would mix the records of several processes, and could block one or kill it.
    if (!S_ISREG(status.st_mode)) {
        return fail(EINVAL, "the {} file {} is not a regular file", kind, path);
    }
    return RecordFile{std::move(file), status.st_size};
}

}  // namespace urxe
