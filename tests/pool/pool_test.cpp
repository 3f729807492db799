#include "pool/pool.h"
#include "tests/catch.h"
#include "tests/sim/account.h"
#include "tests/sim/must.h"

#include <set>

using namespace urxe;
using namespace urxe::sim;

namespace {

template <Kind which>
struct Thing final : Pooled {
    static constexpr Kind pool_kind = which;

    explicit Thing(int given = 0) : value(given) {}
    [[nodiscard]] int key() const { return value; }

    int value;
};
using Plain = Thing<Kind::pd>;
using Numbered = Thing<Kind::mr>;
using Keyed = Thing<Kind::mc_grp>;

struct Scene {
    CountingAccount account;
    PoolUsage usage;
    std::size_t blocks_on_offer = 2;
    IndexSpace indices{[this](std::size_t /*part*/, std::size_t nth) -> Result<std::uint32_t> {
        if (nth == blocks_on_offer) {
            return fail(ENOSPC, "no more blocks");
        }
        return 7 - nth;
    }};
};

template <class T>
std::vector<T*> create_until_refused(Pool<T>& pool, Account& account, std::size_t most = SIZE_MAX) {
    std::vector<T*> objects;
    for (Result<T*> made; objects.size() < most && (made = pool.create(account, 0));) {
        objects.push_back(*made);
    }
    return objects;
}

template <class T>
void destroy_all(Pool<T>& pool, const std::vector<T*>& objects) {
    for (T* object : objects) {
        must(pool.destroy(*object));
    }
}

}  // namespace

TEST_CASE_METHOD(Scene, "A pool's memory follows its use, and objects stay where they are") {
    Pool<Plain> pool(usage);
    CHECK(usage.slabs.value() == 0);
    Plain& first = must(pool.create(account, 0, 42));
    const auto more = create_until_refused(pool, account, 5 * usage.objects_per_slab.value());
    CHECK(std::set(more.begin(), more.end()).size() == more.size());
    CHECK(usage.active_objects.value() == more.size() + 1);
    CHECK(usage.active_slabs.value() == 6);

    destroy_all(pool, more);
    CHECK(first.value == 42);
    CHECK(usage.active_slabs.value() == 1);
    CHECK(usage.slabs.value() == 2);  // one is spare

    must(pool.destroy(first));
    CHECK(usage.active_objects.value() == 0);
    CHECK(usage.slabs.value() == 1);
}

TEST_CASE_METHOD(Scene, "A full pool gives ENOMEM, until an object is destroyed") {
    KeyedPool<Keyed, int> pool(usage);
    const auto limit = static_cast<int>(info(Kind::mc_grp).limit);
    for (int key = 0; key < limit; ++key) {
        must(pool.create(account, key));
    }
    const auto refused = pool.create(account, limit);
    CHECK(code_of(refused) == ENOMEM);
    CHECK_THAT(reason_of(refused), Contains("rxe-mc_grp"));
    CHECK(pool.find(limit) == nullptr);

    must(pool.destroy(*pool.find(0)));
    CHECK(pool.create(account, limit));
    for (int key = 1; key <= limit; ++key) {
        must(pool.destroy(*pool.find(key)));
    }
    CHECK(account.total() == 0);
}

TEST_CASE_METHOD(Scene, "An object that is referred to gives EBUSY, and stays as it was") {
    Pool<Numbered> pool(usage, &indices);
    Numbered& object = must(pool.create(account, 4096));
    {
        Ref first(object);
        const Ref moved = std::move(first);
        CHECK(object.users() == 1);
        CHECK(code_of(pool.destroy(object)) == EBUSY);
        CHECK(pool.find(object.index()) == &object);
        CHECK(account.bytes == 4096);
    }
    CHECK(pool.destroy(object));
    CHECK(account.total() == 0);
}

TEST_CASE_METHOD(Scene, "A freed index finds nothing, and returns only after all others") {
    Pool<Numbered> pool(usage, &indices);
    std::set<std::uint32_t> seen;
    for (std::uint32_t i = 0; i < IndexSpace::block_size; ++i) {
        Numbered& object = must(pool.create(account, 0));
        seen.insert(object.index());
        must(pool.destroy(object));
    }
    CHECK(seen.size() == IndexSpace::block_size);
    CHECK(*seen.begin() == 7 * IndexSpace::block_size);
    CHECK(pool.find(*seen.begin()) == nullptr);
    CHECK(pool.find(0) == nullptr);
    CHECK(pool.find(UINT32_MAX) == nullptr);
}

TEST_CASE_METHOD(Scene, "When no more blocks are to be had, every index is still used") {
    Pool<Numbered> pool(usage, &indices);
    const auto objects = create_until_refused(pool, account);
    CHECK(objects.size() == blocks_on_offer * IndexSpace::block_size);
    CHECK(
        std::ranges::all_of(objects, [&](auto* each) { return pool.find(each->index()) == each; }));
    CHECK(code_of(pool.create(account, 100)) == ENOSPC);
    CHECK(account.total() == objects.size());
    CHECK(pool.size() == objects.size());
    destroy_all(pool, objects);
}

TEST_CASE_METHOD(Scene, "Pools that share a space find only their own objects in it") {
    PoolUsage window_usage;
    Pool<Numbered> regions(usage, &indices);
    Pool<Thing<Kind::mw>> windows(window_usage, &indices);
    auto& region = must(regions.create(account, 0));
    auto& window = must(windows.create(account, 0));
    CHECK(region.index() != window.index());
    CHECK(indices.find(window.index()) == &window);
    CHECK(windows.find(window.index()) == &window);
    CHECK(regions.find(window.index()) == nullptr);
    must(regions.destroy(region));
    must(windows.destroy(window));
}

TEST_CASE_METHOD(Scene, "A key names one object, from its creation to its end") {
    KeyedPool<Keyed, int> pool(usage);
    account.refused = Kind::mc_grp;
    CHECK(code_of(pool.create(account, 5)) == EAGAIN);
    account.refused.reset();

    Keyed& object = must(pool.create(account, 5));
    CHECK(code_of(pool.create(account, 5)) == EEXIST);
    CHECK(pool.find(5) == &object);
    CHECK(pool.find(6) == nullptr);
    must(pool.destroy(object));
    CHECK(pool.find(5) == nullptr);
}

TEST_CASE_METHOD(Scene, "A creation that throws leaves its key free") {
    struct : Account {
        Status charge(const Cost& /*cost*/) override { throw std::runtime_error("broken"); }
        void uncharge(const Cost& /*cost*/) noexcept override {}
    } broken;
    KeyedPool<Keyed, int> pool(usage);
    CHECK_THROWS(pool.create(broken, 5));
    must(pool.destroy(must(pool.create(account, 5))));
}

TEST_CASE_METHOD(Scene, "A charge is resized by the difference, and a refusal changes nothing") {
    {
        Charge charge = Charge::take(account, {Kind::mr, 1, 100}).value();
        must(charge.resize(300));
        CHECK(account.bytes == 300);
        account.refused = Kind::mr;
        CHECK(code_of(charge.resize(400)) == EAGAIN);
        CHECK(account.bytes == 300);
        must(charge.resize(50));
        CHECK(account.total() == 51);
    }
    CHECK(account.total() == 0);
}
