#include "tools/broker/journal.h"

#include "net/os/log.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <bit>
#include <cstring>

namespace urxe::broker {

// One store makes a change count, so a broker that is killed at any moment leaves a whole log.
struct Journal::Header {
    struct Log {
        std::uint64_t offset;
        std::uint64_t capacity;
        std::atomic<std::uint64_t> size;
    };

    std::atomic<std::uint64_t> in_use;
    std::atomic<std::uint64_t> current;
    std::array<Log, 2> logs;  // when one is full, the other starts with all records as they are
};

namespace {

constexpr std::size_t least_log_capacity = std::size_t{64} * 1024;

struct Change {
    Table table{};
    std::uint64_t key = 0;
    std::vector<std::byte> record;
};

void append(std::vector<std::byte>& log, Change change) {
    encoding::Writer writer;
    writer.write(change);
    const std::vector<std::byte> bytes = writer.take().bytes;
    log.insert(log.end(), bytes.begin(), bytes.end());
}

std::uint64_t in_whole_pages(std::uint64_t bytes) {
    const auto page = static_cast<std::uint64_t>(getpagesize());
    return (bytes + page - 1) / page * page;
}

}  // namespace

std::string Journal::name_for(const std::string& instance) {
    return fmt::format("urxe-journal {} {}:", protocol_version(), instance);
}

Result<std::unique_ptr<Journal>> Journal::create(const std::string& instance) {
    Fd file(memfd_create(name_for(instance).c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (!file || ftruncate(file.get(), getpagesize()) != 0 ||
        fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0) {
        return fail_errno("cannot create the device's journal");
    }
    auto journal = open(std::move(file));
    URXE_TRY(journal);
    (*journal)->header().in_use = journal_in_use;
    return journal;
}

Result<std::unique_ptr<Journal>> Journal::adopt(Fd file) {
    if (!is_in_use(file)) {
        return fail(EIDRM, "the device was removed");
    }
    auto journal = open(std::move(file));
    URXE_TRY(journal);
    URXE_TRY((*journal)->load());
    return journal;
}

Result<std::unique_ptr<Journal>> Journal::open(Fd file) {
    std::unique_ptr<Journal> journal(new Journal(std::move(file)));
    Result<Mapping> header = Mapping::of_part(journal->file_, 0, sizeof(Header));
    URXE_TRY(header);
    journal->header_ = std::move(*header);
    struct stat status{};
    fstat(journal->file_.get(), &status);
    journal->length_ = in_whole_pages(status.st_size);
    return journal;
}

Journal::Header& Journal::header() const {
    return header_.as<Header>();
}

Status Journal::load() {
    constexpr std::uint64_t largest_log = std::uint64_t{1} << 32;
    const Header::Log& log = header().logs[header().current % 2];
    const std::uint64_t size = log.size;
    if (size > std::min(length_, largest_log)) {
        return damaged();
    }
    std::vector<std::byte> bytes(size);
    if (std::cmp_not_equal(pread(file_.get(), bytes.data(), size, static_cast<off_t>(log.offset)),
                           size)) {
        return damaged();
    }
    for (encoding::Reader reader(bytes, {}); !reader.at_end();) {
        Change change;
        if (!reader.read(change)) {
            return damaged();
        }
        if (change.record.empty()) {
            records_.erase({change.table, change.key});
        } else {
            records_[{change.table, change.key}] = std::move(change.record);
        }
    }
    return {};
}

void Journal::change(const Key& key, const std::vector<std::byte>& record) {
    const auto found = records_.find(key);
    if (found != records_.end() ? found->second == record : record.empty()) {
        return;
    }
    append(pending_, {key.first, key.second, record});
    if (record.empty()) {
        records_.erase(found);
    } else {
        records_[key].assign(record.begin(), record.end());  // without its spare room
    }
}

// The device goes on without a journal, for as long as this broker does.
void Journal::commit() {
    if (!pending_.empty() && header().in_use == journal_in_use) {
        if (const Status written = write_pending(); !written) {
            log::warn("{}", written.error().reason);
            close();
        }
    }
    pending_.clear();
}

Status Journal::write_pending() {
    const auto write = [this](std::uint64_t offset) {
        return std::cmp_equal(pwrite(file_.get(), pending_.data(), pending_.size(),
                                     static_cast<off_t>(offset)),
                              pending_.size())
                   ? Status()
                   : fail_errno("cannot write the device's journal");
    };
    const std::uint64_t current = header().current % 2;
    Header::Log& log = header().logs[current];
    if (log.size + pending_.size() <= log.capacity) {
        URXE_TRY(write(log.offset + log.size));
        log.size += pending_.size();
        return {};
    }

    pending_.clear();
    for (const auto& [key, record] : records_) {
        append(pending_, {key.first, key.second, record});
    }
    Header::Log& next = header().logs[1 - current];
    if (const std::size_t wanted = std::bit_ceil(std::max(2 * pending_.size(), least_log_capacity));
        next.capacity < wanted) {
        Result<std::uint64_t> offset = lengthen(wanted);
        URXE_TRY(offset);
        next.capacity = 0;
        std::atomic_signal_fence(std::memory_order_seq_cst);
        next.offset = *offset;
        std::atomic_signal_fence(std::memory_order_seq_cst);
        next.capacity = wanted;
    }
    URXE_TRY(write(next.offset));
    next.size = pending_.size();
    header().current = 1 - current;
    discard(log.offset, log.capacity);
    pending_ = {};
    return {};
}

void Journal::close() {
    header().in_use = 0;
}

std::vector<std::uint64_t> Journal::keys(Table table) const {
    std::vector<std::uint64_t> keys;
    for (auto entry = records_.lower_bound({table, 0});
         entry != records_.end() && entry->first.first == table; ++entry) {
        keys.push_back(entry->first.second);
    }
    return keys;
}

Result<Journal::Page> Journal::allocate(std::size_t size) {
    return lengthen(size).and_then([&](std::uint64_t offset) { return map(offset, size); });
}

Result<Journal::Page> Journal::map(std::uint64_t offset, std::size_t size) const {
    if (offset == 0 || offset >= length_) {
        return damaged();
    }
    return Mapping::of_part(file_, offset, size).map([&](Mapping&& mapping) {
        return Page{offset, std::move(mapping)};
    });
}

Result<std::uint64_t> Journal::lengthen(std::size_t size) {
    const std::uint64_t length = length_ + in_whole_pages(size);
    if (ftruncate(file_.get(), static_cast<off_t>(length)) != 0) {
        return fail_errno("cannot enlarge the device's journal, which `ulimit -f` bounds");
    }
    return std::exchange(length_, length);
}

void Journal::discard(std::uint64_t offset, std::uint64_t size) const {
    fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
              static_cast<off_t>(in_whole_pages(size)));
}

}  // namespace urxe::broker
