#include "tools/broker/journal.h"
#include "tests/tools/broker/fixture.h"

#include <random>

namespace urxe::broker::test {
namespace {

struct Journals {
    // What the next broker would find now.
    Result<std::unique_ptr<Journal>> successor() {
        return Journal::adopt(must(duplicate(journal->file().get())));
    }

    std::unique_ptr<Journal> journal = must(Journal::create("test"));
};

std::map<std::uint64_t, std::string> texts_in(const Journal& journal) {
    std::map<std::uint64_t, std::string> texts;
    for (const std::uint64_t key : journal.keys(Table::shares)) {
        must(journal.get(Table::shares, key, texts[key]));
    }
    return texts;
}

TEST_CASE_METHOD(Journals, "A successor finds exactly what was last committed") {
    std::mt19937 random(1);
    std::map<std::uint64_t, std::string> committed;
    for (int round = 0; round < 100; ++round) {
        std::map<std::uint64_t, std::string> next = committed;
        for (int change = 0; change < 5; ++change) {
            if (const std::uint64_t key = random() % 30; random() % 4 == 0) {
                next.erase(key);
                journal->erase(Table::shares, key);
            } else {
                journal->put(Table::shares, key, next[key] = std::string(random() % 3000, 'x'));
            }
        }
        auto early = must(successor());
        REQUIRE(texts_in(*early) == committed);
        journal->commit();
        committed = next;
        if (round % 10 == 0) {
            journal = must(successor());
        }
    }
}

TEST_CASE_METHOD(Journals, "A journal does not grow with the number of changes") {
    struct stat status{};
    for (int change = 0; change < 2000; ++change) {
        journal->put(Table::shares, 0, std::string(1000 + (change % 2), 'x'));
        journal->commit();
    }
    fstat(journal->file().get(), &status);
    CHECK(status.st_size < 500'000);
}

TEST_CASE_METHOD(Journals, "A journal that is closed or damaged is refused") {
    journal->put(Table::shares, 0, std::string("x"));
    journal->commit();
    std::uint64_t number = 0;
    CHECK(error_of(journal->get(Table::shares, 0, number)).code == EBADMSG);

    const std::vector<std::byte> junk(16, std::byte{0xff});
    // Where the header describes the log, and the log itself.
    const off_t place = GENERATE(off_t{40}, off_t{48}, off_t{getpagesize()});
    REQUIRE(pwrite(journal->file().get(), junk.data(), junk.size(), place) == 16);
    CHECK(error_of(successor()).code == EBADMSG);
    journal->close();
    CHECK(error_of(successor()).code == EIDRM);
}

}  // namespace
}  // namespace urxe::broker::test
