#include "net/control/verdict.h"

#include "net/os/environment.h"
#include "net/os/errno_kept.h"
#include "net/os/fd.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

namespace urxe {
namespace {

// Others may pass through the folder but not list it, so only those who know the name can write.
constexpr mode_t folder_mode = 0711;
constexpr mode_t file_mode = 0622;

Result<std::string> make_folder() {
    for (const char* parent :
         std::array<const char*, 3>{std::getenv("TMPDIR"), "/tmp", "/dev/shm"}) {
        if (parent != nullptr && *parent == '/') {
            std::string folder = fmt::format("{}/urxe-check-XXXXXX", parent);
            if (::mkdtemp(folder.data()) != nullptr) {
                return folder;
            }
        }
    }
    return fail(EROFS, "--check needs a folder for one small file; set TMPDIR to a writable one");
}

}  // namespace

void report_check_error() noexcept {
    const ErrnoKept errno_kept;
    if (const char* path = find_variable(Verdict::variable)) {
        const Fd file(::open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW));
        [[maybe_unused]] const ssize_t written = ::write(file.get(), "!", 1);
    }
}

Result<Verdict> Verdict::create() {
    auto folder = make_folder();
    URXE_TRY(folder);
    Verdict verdict(*folder + "/XXXXXX");
    const Fd file(::mkostemp(verdict.path_.data(), O_CLOEXEC));
    if (!file || ::fchmod(file.get(), file_mode) != 0 ||
        ::chmod(folder->c_str(), folder_mode) != 0) {
        return fail_errno(fmt::format("cannot create {}", verdict.path_));
    }
    return verdict;
}

Verdict::~Verdict() {
    if (!path_.empty()) {
        ::unlink(path_.c_str());
        path_.resize(path_.rfind('/'));
        ::rmdir(path_.c_str());
    }
}

bool Verdict::has_errors() const {
    struct stat status{};
    return ::stat(path_.c_str(), &status) == 0 && status.st_size > 0;
}

}  // namespace urxe
