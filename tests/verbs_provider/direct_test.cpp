// The calls of <urxe/urxedv.h>.
#include "tests/catch.h"
#include "tests/verbs_provider/fixture.h"

#include <urxe/urxedv.h>

#include <array>

namespace urxe::test {
namespace {

constexpr std::uint64_t iova = 0x40000;

struct Scattered : Pair {
    // A write across the border of the two pages.
    [[nodiscard]] ibv_wc_status write_across(std::uint32_t key) const {
        return near.write("leftright", iova + page - 4, key);
    }
    [[nodiscard]] bool has_landed() const {
        return far.memory.get(4, 6 * page - 4) == "left" && far.memory.get(5, 2 * page) == "right";
    }

    std::array<std::uint64_t, 3> pages = {far.memory.address(5 * page),
                                          far.memory.address(2 * page), far.memory.address()};
};

struct WithFmr : Scattered {
    WithFmr() { need(fmr != nullptr); }
    ~WithFmr() {
        urxedv_unmap_fmrs(&fmr, 1);
        urxedv_free_fmr(fmr);
    }
    int map(std::size_t count = 2) { return urxedv_map_fmr(fmr, pages.data(), count, iova); }

    urxedv_fmr_attr attributes = {
        .access = all_rights, .max_pages = 2, .max_maps = 2, .page_shift = 12};
    urxedv_fmr* fmr = urxedv_alloc_fmr(far.pd.get(), &attributes);
};

TEST_CASE_METHOD(WithFmr, "a write through an FMR lands in its scattered pages") {
    REQUIRE(map() == 0);
    CHECK(write_across(fmr->rkey) == IBV_WC_SUCCESS);
    CHECK(has_landed());
}

TEST_CASE_METHOD(WithFmr, "an FMR's key dies with its mapping") {
    REQUIRE(map() == 0);
    const std::uint32_t old = fmr->rkey;
    REQUIRE((GENERATE(false, true) ? map() : urxedv_unmap_fmrs(&fmr, 1)) == 0);
    CHECK(write_across(old) == IBV_WC_REM_ACCESS_ERR);
}

TEST_CASE_METHOD(WithFmr, "an FMR keeps to the bounds that it was made with") {
    CHECK(map(3) == EINVAL);
    ++pages[1];
    CHECK(map() == EINVAL);
    --pages[1];
    CHECK(map() == 0);
    CHECK(map() == 0);
    CHECK(map() == EINVAL);
    CHECK(urxedv_free_fmr(fmr) == EBUSY);
    CHECK(urxedv_unmap_fmrs(&fmr, 1) == 0);
    CHECK(map() == 0);

    urxedv_device_attr device{};
    REQUIRE(urxedv_query_device(far.context.get(), &device, sizeof device) == 0);
    attributes.max_maps = device.max_maps + 1;
    CHECK(refusal(urxedv_alloc_fmr(far.pd.get(), &attributes)) == EINVAL);
}

TEST_CASE_METHOD(WithFmr, "a batch with a bad member unmaps nothing") {
    REQUIRE(map() == 0);
    const std::array<urxedv_fmr*, 2> batch = {fmr, nullptr};
    CHECK(urxedv_unmap_fmrs(batch.data(), batch.size()) == EINVAL);
    CHECK(write_across(fmr->rkey) == IBV_WC_SUCCESS);
}

TEST_CASE_METHOD(Scattered, "work requests register and invalidate a fast-registration MR") {
    const auto mr = own(urxedv_alloc_fast_mr(far.pd.get(), 2));
    urxedv_reg_wr wr = {.send_flags = IBV_SEND_SIGNALED,
                        .access = all_rights,
                        .mr = mr.get(),
                        .key = ibv_inc_rkey(mr->rkey),
                        .page_shift = 12,
                        .pages = pages.data(),
                        .num_pages = 2,
                        .iova = iova,
                        .length = 2 * page};
    REQUIRE(urxedv_post_reg_mr(far.qp.get(), &wr) == 0);
    CHECK(next_completion(far.cq.get()).opcode == URXEDV_WC_REG_MR);
    CHECK(write_across(mr->rkey) == IBV_WC_SUCCESS);
    CHECK(has_landed());

    SECTION("its key is dead after the invalidation") {
        CHECK(far.run({.opcode = IBV_WR_LOCAL_INV, .invalidate_rkey = wr.key}) == IBV_WC_SUCCESS);
        CHECK(write_across(wr.key) == IBV_WC_REM_ACCESS_ERR);
    }
    SECTION("it cannot be registered twice") {
        REQUIRE(urxedv_post_reg_mr(far.qp.get(), &wr) == 0);
        CHECK(next_completion(far.cq.get()).status != IBV_WC_SUCCESS);
    }
    SECTION("too many pages, or another region's key, are refused at once") {
        wr.num_pages = 3;
        CHECK(urxedv_post_reg_mr(far.qp.get(), &wr) == EINVAL);
        wr.num_pages = 2;
        wr.key = far.mr->rkey;
        CHECK(urxedv_post_reg_mr(far.qp.get(), &wr) == EINVAL);
    }
}

TEST_CASE("another provider's objects give EOPNOTSUPP") {
    std::array<ibv_device, 2> device{};  // with room for what a provider keeps behind it
    ibv_context context = {.device = device.data()};
    ibv_pd pd = {.context = &context};
    ibv_qp qp = {.context = &context};
    const urxedv_reg_wr wr{};

    CHECK_FALSE(urxedv_is_supported(device.data()));
    CHECK(refusal(urxedv_alloc_fast_mr(&pd, 1)) == EOPNOTSUPP);
    CHECK(urxedv_post_reg_mr(&qp, &wr) == EOPNOTSUPP);
    CHECK(refusal(urxedv_alloc_fast_mr(nullptr, 1)) == EINVAL);
}

}  // namespace
}  // namespace urxe::test
