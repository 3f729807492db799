#include "net/memory/file_cuts.h"

#include <fcntl.h>
#include <sys/stat.h>

namespace urxe {
namespace {

// On overlayfs and btrfs, a mapping shows another device than `stat` does.
bool is_cut_by(const Area& area, const FileCut& cut) {
    struct stat status{};
    return area.inode == cut.inode && area.is_segment() == cut.is_segment &&
           (area.is_shared || cut.takes_private_pages) &&
           (area.device == cut.device ||
            (::syscall(SYS_newfstatat, AT_FDCWD, area.path, &status, 0) == 0 &&
             status.st_dev == cut.device && status.st_ino == cut.inode));
}

// Visits the pinned part of what the cut takes from each mapping.
void for_each_area_cut_by(const FileCut& cut, const Mappings& mappings, auto visit) {
    Mappings::Reader areas(mappings, all_addresses);
    while (const auto area = areas.next()) {
        const AddressRange taken =
            cut.offsets.within({area->offset, area->offset + area->range.size()});
        if (!taken.empty() && is_cut_by(*area, cut)) {
            const std::uintptr_t begin = area->range.begin + (taken.begin - area->offset);
            const AddressRange pinned = PinTable::get().span_in({begin, begin + taken.size()});
            if (!pinned.empty()) {
                visit(area->within(pinned));
            }
        }
    }
}

}  // namespace

void prepare_for(const FileCut& cut, Rescue& rescue) {
    const MemoryLock lock;
    const Mappings* mappings = PinTable::get().mappings();
    if (mappings == nullptr) {
        return;
    }
    AddressRange shared{UINTPTR_MAX, 0};  // offsets in the file
    for_each_area_cut_by(cut, *mappings, [&](const Area& area) {
        if (area.is_shared) {
            shared = {std::min(shared.begin, area.offset),
                      std::max(shared.end, area.offset + area.range.size())};
        }
    });
    KeptMapping* common = nullptr;
    for_each_area_cut_by(cut, *mappings, [&](const Area& area) {
        if (area.is_shared && area.offset >= shared.begin &&
            area.offset + area.range.size() <= shared.end) {
            rescue.prepare_in_common(area, shared, common);
        } else {
            rescue.prepare(area, Loss::later);
        }
    });
}

void prepare_for_holes_at(AddressRange pages, Rescue& rescue) {
    const MemoryLock lock;
    for (const PinTable& table = PinTable::get(); !table.empty();) {
        Mappings::Reader areas(*table.mappings(), pages);
        const auto area = areas.next();
        if (!area) {
            return;
        }
        pages.begin = area->range.end;
        if (area->is_shared && table.may_have_file(area->inode)) {
            prepare_for({.device = area->device,
                         .inode = area->inode,
                         .offsets = {area->offset, area->offset + area->range.size()},
                         .is_segment = area->is_segment()},
                        rescue);
        }
    }
}

}  // namespace urxe
