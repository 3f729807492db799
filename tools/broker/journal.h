// The broker's state, kept in a file that the device's processes hold, so that the next broker can
// go on where this one was killed.
#pragma once

#include "net/control/encoding.h"
#include "net/os/mapping.h"

#include <map>

namespace urxe::broker {

enum class Table : std::uint8_t {
    device,
    groups,
    faults,
    processes,
    last_replies,
    shares,
    blocks,
    xrc_domains,
    xrc_targets,
    cm_connections,
    cm_ids,
    cm_events,
};

// Tables of records, written as a log of changes. The file also has the pages that the broker
// shares with its processes. Any of them can write to it, so nothing in it is trusted to be
// well-formed.
class Journal {
public:
    struct Page {
        std::uint64_t offset = 0;
        Mapping mapping;
    };

    // What /proc shows for a descriptor of an instance's journal begins with this.
    static std::string name_for(const std::string& instance);
    static Result<std::unique_ptr<Journal>> create(const std::string& instance);
    static Result<std::unique_ptr<Journal>> adopt(Fd file);

    [[nodiscard]] const Fd& file() const { return file_; }

    // Changes take effect together, at `commit`. That must come before anything leaves the broker
    // that depends on them.
    template <class Record>
    void put(Table table, auto key, Record&& record) {
        encoding::Writer writer;
        writer.write(record);
        change({table, static_cast<std::uint64_t>(key)}, writer.take().bytes);
    }
    void erase(Table table, auto key) { change({table, static_cast<std::uint64_t>(key)}, {}); }
    void commit();
    // From now on no broker goes on with the device.
    void close();

    [[nodiscard]] std::vector<std::uint64_t> keys(Table table) const;
    // EBADMSG if it is missing or malformed.
    template <class Record>
    Status get(Table table, auto key, Record& record) const {
        const auto found = records_.find({table, static_cast<std::uint64_t>(key)});
        encoding::Reader reader(found != records_.end() ? Bytes(found->second) : Bytes(), {});
        return reader.read(record) && reader.at_end() ? Status() : damaged();
    }
    static Failure damaged() { return fail(EBADMSG, "the device's journal is damaged"); }

    // Zeroed. No place is used twice, since a process that has left may still write to its pages.
    Result<Page> allocate(std::size_t size);
    Result<Page> map(std::uint64_t offset, std::size_t size) const;
    void discard(std::uint64_t offset, std::uint64_t size) const;

private:
    using Key = std::pair<Table, std::uint64_t>;
    struct Header;

    explicit Journal(Fd file) : file_(std::move(file)) {}
    static Result<std::unique_ptr<Journal>> open(Fd file);
    [[nodiscard]] Header& header() const;
    Status load();
    // An empty record erases.
    void change(const Key& key, const std::vector<std::byte>& record);
    Status write_pending();
    Result<std::uint64_t> lengthen(std::size_t size);

    Fd file_;
    std::uint64_t length_ = 0;
    Mapping header_;
    std::map<Key, std::vector<std::byte>> records_;
    std::vector<std::byte> pending_;
};

}  // namespace urxe::broker
