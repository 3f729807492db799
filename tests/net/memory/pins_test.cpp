// Pins under the calls that change memory, without the shim or an engine.
#include "net/memory/kernel.h"
#include "net/memory/process_memory.h"
#include "net/memory/system_calls.h"
#include "rxe/memory/storage.h"
#include "tests/catch.h"
#include "tests/net/memory/data_path.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include <mutex>
#include <random>

namespace urxe {
namespace {

template <class... Words>
long call_watched(long number, Words... words) {
    auto make = [&] { return ::syscall(number, static_cast<long>(words)...); };
    return watch_system_call({number,
                              {static_cast<long>(words)...},
                              [](void* it) { return (*static_cast<decltype(make)*>(it))(); },
                              &make});
}

Storage pin_range(ProcessMemory& memory, AddressRange range) {
    return Storage::pinned(memory, {&range, 1}, true).value();
}

std::uint64_t add_at(const Storage& storage, std::uint64_t offset, std::uint64_t amount) {
    return storage.update(offset, {WordUpdate::Type::add, amount}).value();
}

// Each page counts in its first word. The model has a counter for each page that was ever mapped.
class PinModel {
public:
    PinModel(Mappings::Lookup lookup, unsigned seed) : memory_(lookup), random_(seed) {
        map_anew({0, count}, MAP_PRIVATE);
    }
    PinModel(const PinModel&) = delete;
    PinModel& operator=(const PinModel&) = delete;
    ~PinModel() {
        regions_.clear();
        kernel::unmap(addresses({0, count}));
    }

    void step() {
        const std::size_t first = random_() % count;
        const AddressRange span{first, first + 1 + random_() % (count - first)};
        const AddressRange range = addresses(span);
        const std::span pages = std::span(pages_).subspan(first, span.size());
        switch (random_() % 8) {
            case 0: map_anew(span, random_() % 3 == 0 ? MAP_SHARED : MAP_PRIVATE); break;
            case 1:
                call_watched(SYS_madvise, range.begin, range.size(), MADV_DONTNEED);
                for (Page& page : pages) {
                    page.counter =
                        page.is_shared ? page.counter : std::make_shared<std::uint64_t>();
                }
                break;
            case 2: protect(span, random_() % 2 == 0 ? PROT_NONE : PROT_READ); break;
            case 3:
                call_watched(SYS_mmap, range.begin, range.size(), PROT_READ, MAP_FIXED | MAP_SHARED,
                             -1, 0);
                break;
            case 4:
                if (!regions_.empty()) {
                    regions_.erase(regions_.begin() +
                                   static_cast<long>(random_() % regions_.size()));
                }
                break;
            case 5: protect(span, PROT_READ | PROT_WRITE); break;
            default:
                protect(span, PROT_READ | PROT_WRITE);
                if (regions_.size() < 5) {
                    regions_.push_back({pin_range(memory_, range), {pages.begin(), pages.end()}});
                }
        }
    }

    // Counts once through every region, and returns how many counters were off.
    int count_and_compare() {
        int wrong = 0;
        for (const Pinned& region : regions_) {
            for (std::size_t index = 0; index < region.pages.size(); ++index) {
                const std::uint64_t expected = (*region.pages[index].counter)++;
                wrong += add_at(region.storage, index * kernel::page_size(), 1) != expected ? 1 : 0;
            }
        }
        for (std::size_t index = 0; index < count; ++index) {
            const auto* word = reinterpret_cast<std::uint64_t*>(addresses({index, index}).begin);
            wrong += pages_[index].is_readable && *word != *pages_[index].counter ? 1 : 0;
        }
        return wrong;
    }

private:
    static constexpr std::size_t count = 80;

    struct Page {
        std::shared_ptr<std::uint64_t> counter = std::make_shared<std::uint64_t>();
        bool is_shared = false;
        bool is_readable = true;
    };
    struct Pinned {
        Storage storage;
        std::vector<Page> pages;
    };

    [[nodiscard]] AddressRange addresses(AddressRange span) const {
        return {base_ + span.begin * kernel::page_size(), base_ + span.end * kernel::page_size()};
    }
    void map_anew(AddressRange span, int sharing) {
        call_watched(SYS_mmap, addresses(span).begin, addresses(span).size(),
                     PROT_READ | PROT_WRITE, sharing | MAP_FIXED | MAP_ANONYMOUS, -1, 0);
        for (std::size_t index = span.begin; index < span.end; ++index) {
            pages_[index] = {.is_shared = sharing == MAP_SHARED};
        }
    }
    void protect(AddressRange span, int rights) {
        call_watched(SYS_mprotect, addresses(span).begin, addresses(span).size(), rights);
        for (std::size_t index = span.begin; index < span.end; ++index) {
            pages_[index].is_readable = rights != PROT_NONE;
        }
    }

    ProcessMemory memory_;
    std::mt19937 random_;
    std::uintptr_t base_ = kernel::map(0, count* kernel::page_size(), PROT_NONE);
    std::array<Page, count> pages_;
    std::vector<Pinned> regions_;
};

TEST_CASE("Overlapping regions keep their pages through random changes of the address space") {
    const auto lookup = GENERATE(Mappings::Lookup::query, Mappings::Lookup::text);
    const unsigned seed = GENERATE(1, 2, 3);
    PinModel model(lookup, seed);
    for (int step = 0; step < 150; ++step) {
        model.step();
        CAPTURE(seed, step);
        REQUIRE(model.count_and_compare() == 0);
    }
}

struct OnePin {
    ProcessMemory memory;
    std::size_t size = 64 * kernel::page_size();
    std::uintptr_t address = kernel::map(0, size, PROT_READ | PROT_WRITE);
    Storage storage = pin_range(memory, {address, address + size});
};

TEST_CASE_METHOD(OnePin,
                 "A region is viewed in place again once its pages have their rights back") {
    call_watched(SYS_mprotect, address + size / 2, 1, PROT_READ);
    CHECK(storage.plain_pointer(0) == nullptr);
    call_watched(SYS_mprotect, address, size, PROT_READ | PROT_WRITE);
    CHECK(storage.plain_pointer(0) == pointer_to(address));
}

TEST_CASE_METHOD(OnePin, "Kept pages are unmapped with their last region") {
    Storage second = pin_range(memory, {address + 8, address + 16});
    call_watched(SYS_munmap, address, size);
    const std::uintptr_t kept = address_of(storage.plain_pointer(0));
    storage = {};
    CHECK(kernel::is_mapped({kept, kept + 1}));
    second = {};
    CHECK_FALSE(kernel::is_mapped({kept, kept + 1}));
}

TEST_CASE_METHOD(OnePin, "A change is seen even from inside a data path") {
    DataPath path;
    const std::lock_guard guard(path);
    add_at(storage, 0, 7);
    call_watched(SYS_munmap, address, size);
    CHECK(add_at(storage, 0, 0) == 7);
}

TEST_CASE_METHOD(OnePin, "Pages are kept where there is no /proc") {
    memory.close();
    add_at(storage, 0, 7);
    call_watched(SYS_munmap, address, size);
    CHECK(add_at(storage, 0, 0) == 7);
}

TEST_CASE("Pages for which there is no room give an error") {
    const pid_t child = fork();
    if (child == 0) {
        const OnePin pin;
        rlimit usual{};
        getrlimit(RLIMIT_AS, &usual);
        const rlimit none{0, usual.rlim_max};
        setrlimit(RLIMIT_AS, &none);
        const long result = call_watched(SYS_munmap, pin.address, pin.size);
        setrlimit(RLIMIT_AS, &usual);
        _exit(result == 0 && !pin.storage.update(8, {WordUpdate::Type::add, 1}) ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0);
}

}  // namespace
}  // namespace urxe
