// Regions and windows of every kind, as a peer meets them.
#include "tests/catch.h"
#include "tests/verbs_provider/fixture.h"

#include <sys/mman.h>
#include <unistd.h>

namespace urxe::test {
namespace {

TEST_CASE_METHOD(Pair, "a region answers to its iova, or to offsets if it is zero-based") {
    const bool zero_based = GENERATE(false, true);
    const auto mr = own(ibv_reg_mr_iova2(far.pd.get(), far.memory.data(), page, 0x5000,
                                         all_rights | (zero_based ? IBV_ACCESS_ZERO_BASED : 0)));
    CHECK(near.write("here", (zero_based ? 0 : 0x5000) + 8, mr->rkey) == IBV_WC_SUCCESS);
    CHECK(far.memory.get(4, 8) == "here");
    CHECK(near.write("away", far.memory.address(), mr->rkey) == IBV_WC_REM_ACCESS_ERR);
}

TEST_CASE_METHOD(Pair, "a key that does not grant a write changes nothing") {
    const auto other_pd = own(ibv_alloc_pd(far.context.get()));
    const auto region = [&](ibv_pd* pd, std::size_t length, unsigned access) {
        return own(ibv_reg_mr(pd, far.memory.data(), length, access));
    };
    Owned<ibv_mr> mr;
    std::uint32_t stale = 0;
    SECTION("it is of another PD") {
        mr = region(other_pd.get(), page, all_rights);
    }
    SECTION("it lacks the right") {
        mr = region(far.pd.get(), page, IBV_ACCESS_REMOTE_READ);
    }
    SECTION("it ends a byte too soon") {
        mr = region(far.pd.get(), 3, all_rights);
    }
    SECTION("it is a null region's") {
        mr = own(ibv_alloc_null_mr(far.pd.get()));
    }
    SECTION("it is stale") {
        stale = region(far.pd.get(), page, all_rights)->rkey;
    }

    CHECK(near.write("evil", far.memory.address(), mr ? mr->rkey : stale) == IBV_WC_REM_ACCESS_ERR);
    CHECK(far.memory.data()[0] == 0);
    const ibv_async_event event = next_event(far.context.get());
    CHECK(event.event_type == IBV_EVENT_QP_ACCESS_ERR);
    CHECK(event.element.qp == far.qp.get());
}

TEST_CASE("a registration needs mapped memory and rights that make sense") {
    const End end;
    const Memory memory(2 * page);
    CHECK(refusal(ibv_reg_mr(end.pd.get(), memory.data(), page, int{IBV_ACCESS_REMOTE_WRITE})) ==
          EINVAL);
    ::mprotect(memory.data() + page, page, PROT_READ);
    CHECK(refusal(ibv_reg_mr(end.pd.get(), memory.data(), 2 * page, all_rights)) == EFAULT);
    CHECK(own(ibv_reg_mr(end.pd.get(), memory.data(), 2 * page, int{IBV_ACCESS_RELAXED_ORDERING})));
}

TEST_CASE_METHOD(Pair, "a region can be registered anew") {
    const auto mr =
        own(ibv_reg_mr(far.pd.get(), far.memory.data(), page, int{IBV_ACCESS_REMOTE_READ}));
    REQUIRE(ibv_rereg_mr(mr.get(), IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_ACCESS,
                         nullptr, far.memory.data() + page, page, all_rights) == 0);
    CHECK(ibv_rereg_mr(mr.get(), IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0,
                       IBV_ACCESS_REMOTE_WRITE) == IBV_REREG_MR_ERR_CMD);
    CHECK(near.write("moved", far.memory.address(page), mr->rkey) == IBV_WC_SUCCESS);

    const auto other_pd = own(ibv_alloc_pd(far.context.get()));
    REQUIRE(ibv_rereg_mr(mr.get(), IBV_REREG_MR_CHANGE_PD, other_pd.get(), nullptr, 0, 0) == 0);
    CHECK(near.write("wrong", far.memory.address(page), mr->rkey) == IBV_WC_REM_ACCESS_ERR);
    CHECK(far.memory.get(5, page) == "moved");
    REQUIRE(ibv_rereg_mr(mr.get(), IBV_REREG_MR_CHANGE_PD, far.pd.get(), nullptr, 0, 0) == 0);
}

TEST_CASE_METHOD(Pair, "a null region reads as zeros") {
    const auto null = own(ibv_alloc_null_mr(near.pd.get()));
    far.memory.put("xxxx");
    far.post_receive();
    CHECK(near.run({.opcode = IBV_WR_SEND}, {0x10, 4, null->lkey}) == IBV_WC_SUCCESS);
    CHECK(next_completion(far.cq.get()).byte_len == 4);
    CHECK(far.memory.get(4) == std::string(4, '\0'));
}

TEST_CASE_METHOD(Pair, "an on-demand region reaches what is mapped, and fails on the rest") {
    const Memory memory(2 * page);
    const bool implicit = GENERATE(false, true);
    ::mprotect(memory.data() + page, page, PROT_NONE);
    const auto mr =
        own(ibv_reg_mr(far.pd.get(), implicit ? nullptr : memory.data(),
                       implicit ? SIZE_MAX : 2 * page, all_rights | IBV_ACCESS_ON_DEMAND));
    CHECK(near.write("paged", memory.address(), mr->rkey) == IBV_WC_SUCCESS);
    CHECK(memory.get(5) == "paged");
    CHECK(near.write("fault", memory.address(page), mr->rkey) == IBV_WC_REM_ACCESS_ERR);
}

TEST_CASE("advice prefetches pages of an on-demand region, and refuses anything else") {
    const End end;
    const Memory memory(2 * page);
    const auto advise = [](ibv_pd* pd, ibv_sge sge) {
        return ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, IBV_ADVISE_MR_FLAG_FLUSH,
                             &sge, 1);
    };
    const auto region = [&](unsigned access) {
        return own(
            ibv_reg_mr(end.pd.get(), memory.data(), 2 * page, access | IBV_ACCESS_ON_DEMAND));
    };
    const auto mr = region(IBV_ACCESS_LOCAL_WRITE);
    ibv_pd* pd = end.pd.get();

    CHECK(advise(pd, {memory.address(), page, mr->lkey}) == 0);
    CHECK(advise(pd, {memory.address(), 3 * page, mr->lkey}) == EFAULT);
    CHECK(advise(pd, {memory.address(), page, mr->lkey + 1}) == ENOENT);
    CHECK(advise(pd, {memory.address(), page, region(0)->lkey}) == EPERM);
    CHECK(advise(own(ibv_alloc_pd(end.context.get())).get(), {memory.address(), 1, mr->lkey}) ==
          EPERM);
    CHECK(advise(pd, end.sge(page)) == EINVAL);
    ::mprotect(memory.data(), page, PROT_NONE);
    CHECK(advise(pd, {memory.address(), page, mr->lkey}) == EFAULT);
}

TEST_CASE_METHOD(Pair, "device memory is reached by copies and by a zero-based region") {
    ibv_alloc_dm_attr wanted = {.length = 64};
    const auto dm = own(ibv_alloc_dm(far.context.get(), &wanted));
    CHECK(refusal(ibv_reg_dm_mr(far.pd.get(), dm.get(), 0, 64, all_rights)) == EINVAL);
    CHECK(refusal(ibv_reg_dm_mr(far.pd.get(), dm.get(), 8, 64, IBV_ACCESS_ZERO_BASED)) == EINVAL);
    const auto mr =
        own(ibv_reg_dm_mr(far.pd.get(), dm.get(), 8, 56, all_rights | IBV_ACCESS_ZERO_BASED));

    std::string copy(4, ' ');
    CHECK(near.write("into", 4, mr->rkey) == IBV_WC_SUCCESS);
    CHECK(ibv_memcpy_from_dm(copy.data(), dm.get(), 12, 4) == 0);
    CHECK(copy == "into");
    CHECK(ibv_memcpy_to_dm(dm.get(), 8, "from", 4) == 0);
    CHECK(near.read(4, 0, mr->rkey) == IBV_WC_SUCCESS);
    CHECK(near.memory.get(4) == "from");
    CHECK(ibv_memcpy_to_dm(dm.get(), 64, "over", 4) == EFAULT);
    CHECK(ibv_memcpy_to_dm(dm.get(), 0, "odd", 3) == EINVAL);
    CHECK(ibv_free_dm(dm.get()) == EBUSY);
}

TEST_CASE("device memory runs out at max_dm_size, and comes back") {
    const auto context = open_device();
    ibv_device_attr_ex device{};
    REQUIRE(ibv_query_device_ex(context.get(), nullptr, &device) == 0);
    ibv_alloc_dm_attr all = {.length = device.max_dm_size};
    auto dm = own(ibv_alloc_dm(context.get(), &all));
    CHECK(refusal(ibv_alloc_dm(context.get(), &all)) == ENOMEM);
    dm.reset();
    CHECK(own(ibv_alloc_dm(context.get(), &all)));
}

TEST_CASE_METHOD(Pair, "a buffer's descriptor can be registered, and then closed") {
    const int fd = ::memfd_create("buffer", MFD_CLOEXEC);
    REQUIRE(::ftruncate(fd, 2 * page) == 0);
    CHECK(refusal(ibv_reg_dmabuf_mr(far.pd.get(), page, 2 * page, 0, fd, all_rights)) == EINVAL);
    CHECK(refusal(ibv_reg_dmabuf_mr(far.pd.get(), 0, page, 0, -1, all_rights)) == EBADF);
    const auto mr = own(ibv_reg_dmabuf_mr(far.pd.get(), page + 16, 64, 0x9010, fd, all_rights));

    std::string copy(4, ' ');
    CHECK(near.write("file", 0x9010, mr->rkey) == IBV_WC_SUCCESS);
    CHECK(::pread(fd, copy.data(), 4, page + 16) == 4);
    CHECK(copy == "file");
    ::close(fd);
    CHECK(near.write("more", 0x9010, mr->rkey) == IBV_WC_SUCCESS);
}

TEST_CASE_METHOD(Pair, "a window of type 1 gets a new key with each bind") {
    const auto mw = own(ibv_alloc_mw(far.pd.get(), IBV_MW_TYPE_1));
    const auto bind = [&](std::size_t offset) {
        ibv_mw_bind request = {
            .send_flags = IBV_SEND_SIGNALED,
            .bind_info = {far.mr.get(), far.memory.address(offset), 8, IBV_ACCESS_REMOTE_WRITE}};
        REQUIRE(ibv_bind_mw(far.qp.get(), mw.get(), &request) == 0);
        REQUIRE(next_completion(far.cq.get()).opcode == IBV_WC_BIND_MW);
        return mw->rkey;
    };
    const std::uint32_t first = bind(0);
    CHECK(near.write("one", far.memory.address(), first) == IBV_WC_SUCCESS);
    CHECK(ibv_dereg_mr(far.mr.get()) == EBUSY);
    CHECK(near.write("two", far.memory.address(8), bind(8)) == IBV_WC_SUCCESS);
    CHECK(near.write("old", far.memory.address(8), first) == IBV_WC_REM_ACCESS_ERR);

    ibv_send_wr wr = {.opcode = IBV_WR_BIND_MW, .bind_mw = {.mw = mw.get()}};
    ibv_send_wr* refused = nullptr;
    CHECK(ibv_post_send(far.qp.get(), &wr, &refused) == EINVAL);
}

TEST_CASE_METHOD(Pair, "a window of type 2 works until either side invalidates it") {
    const auto mw = own(ibv_alloc_mw(far.pd.get(), IBV_MW_TYPE_2));
    const std::uint32_t key = ibv_inc_rkey(mw->rkey);
    const ibv_mw_bind_info range = {far.mr.get(), far.memory.address(), 8, IBV_ACCESS_REMOTE_WRITE};
    REQUIRE(far.run({.opcode = IBV_WR_BIND_MW, .bind_mw = {mw.get(), key, range}}) ==
            IBV_WC_SUCCESS);
    CHECK(near.write("open", far.memory.address(), key) == IBV_WC_SUCCESS);

    SECTION("its owner") {
        CHECK(far.run({.opcode = IBV_WR_LOCAL_INV, .invalidate_rkey = key}) == IBV_WC_SUCCESS);
    }
    SECTION("the peer") {
        far.post_receive();
        CHECK(near.run({.opcode = IBV_WR_SEND_WITH_INV, .invalidate_rkey = key}) == IBV_WC_SUCCESS);
        CHECK(next_completion(far.cq.get()).invalidated_rkey == key);
    }
    CHECK(near.write("shut", far.memory.address(), key) == IBV_WC_REM_ACCESS_ERR);
}

}  // namespace
}  // namespace urxe::test
