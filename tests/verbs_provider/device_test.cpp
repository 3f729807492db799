// The device's limits, and the rules that all objects share.
#include "tests/catch.h"
#include "tests/verbs_provider/fixture.h"

#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <string>

namespace urxe::test {
namespace {

ibv_device_attr_ex attributes_of(ibv_context* context) {
    ibv_device_attr_ex attributes{};
    need(ibv_query_device_ex(context, nullptr, &attributes) == 0);
    return attributes;
}

std::ptrdiff_t open_descriptors() {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

TEST_CASE("the limits are at least those of the kernel's Soft-RoCE") {
    const ibv_device_attr device = attributes_of(open_device().get()).orig_attr;
    CHECK(device.max_qp >= 1048560);
    CHECK(device.max_qp_wr >= 1048576);
    CHECK(device.max_sge >= 32);
    CHECK(device.max_cqe >= 4000000);
    CHECK(device.max_mr >= 524287);
    CHECK(device.max_qp_rd_atom >= 128);
    CHECK(device.max_srq >= 917503);
    CHECK(device.max_total_mcast_qp_attach >= 458752);
}

TEST_CASE("a queue can be as large as is advertised, and no larger") {
    const End end;
    const ibv_device_attr device = attributes_of(end.context.get()).orig_attr;

    CHECK(own(ibv_create_cq(end.context.get(), device.max_cqe, nullptr, nullptr, 0))->cqe ==
          device.max_cqe);
    CHECK(refusal(ibv_create_cq(end.context.get(), device.max_cqe + 1, nullptr, nullptr, 0)) ==
          EINVAL);

    const auto field = GENERATE(&ibv_qp_cap::max_send_wr, &ibv_qp_cap::max_recv_wr,
                                &ibv_qp_cap::max_send_sge, &ibv_qp_cap::max_recv_sge);
    const bool is_depth = field == &ibv_qp_cap::max_send_wr || field == &ibv_qp_cap::max_recv_wr;
    ibv_qp_init_attr_ex wanted = end.qp_attributes();
    wanted.cap.*field = is_depth ? device.max_qp_wr : device.max_sge;
    CHECK(end.create_qp(wanted));
    ++(wanted.cap.*field);
    CHECK(refusal(ibv_create_qp_ex(end.context.get(), &wanted)) == EINVAL);
}

TEST_CASE("there is one active Ethernet port") {
    const auto context = open_device();
    ibv_port_attr port{};
    REQUIRE(ibv_query_port(context.get(), 1, &port) == 0);
    CHECK(port.state == IBV_PORT_ACTIVE);
    CHECK(port.link_layer == IBV_LINK_LAYER_ETHERNET);
    CHECK(ibv_query_port(context.get(), 2, &port) == EINVAL);
    CHECK(attributes_of(context.get()).orig_attr.node_guid == ibv_get_device_guid(context->device));
}

TEST_CASE("a context stays with its device when the process opens another") {
    const Pair first;
    const std::string instance = std::getenv("URXE_INSTANCE");
    REQUIRE(::setenv("URXE_INSTANCE", (instance + "-other").c_str(), 1) == 0);
    const Pair second;
    REQUIRE(::setenv("URXE_INSTANCE", instance.c_str(), 1) == 0);

    const auto guid_of = [](const End& end) {
        return attributes_of(end.context.get()).orig_attr.node_guid;
    };
    CHECK(guid_of(first.near) != guid_of(second.near));
    CHECK(guid_of(first.near) == guid_of(End()));
    for (const Pair* pair : {&first, &second}) {
        CHECK(pair->near.write("own", pair->far.memory.address(), pair->far.mr->rkey) ==
              IBV_WC_SUCCESS);
        CHECK(pair->far.memory.get(3) == "own");
    }
}

TEST_CASE("queries need no free descriptor") {
    const auto context = open_device();
    const ibv_gid expected = local_address(context.get()).grh.dgid;
    ibv_gid gid{};
    ibv_gid_entry entry{};
    std::array<ibv_gid_entry, 64> table{};
    __be16 pkey = 0;
    ibv_port_attr port{};
    ibv_device_attr device{};

    rlimit limit{};
    REQUIRE(::getrlimit(RLIMIT_NOFILE, &limit) == 0);
    const rlimit tiny = {.rlim_cur = 3, .rlim_max = limit.rlim_max};
    REQUIRE(::setrlimit(RLIMIT_NOFILE, &tiny) == 0);
    const std::array results = {
        ibv_query_gid(context.get(), 1, 0, &gid),
        ibv_query_gid_ex(context.get(), 1, 0, &entry, 0),
        ibv_query_pkey(context.get(), 1, 0, &pkey),
        ibv_get_pkey_index(context.get(), 1, 0xffff),
        ibv_query_port(context.get(), 1, &port),
        ibv_query_device(context.get(), &device),
    };
    const ssize_t count = ibv_query_gid_table(context.get(), table.data(), table.size(), 0);
    REQUIRE(::setrlimit(RLIMIT_NOFILE, &limit) == 0);

    CHECK(results == decltype(results){});
    CHECK(count >= 1);
    for (const ibv_gid& each : {gid, entry.gid, table[0].gid}) {
        CHECK(std::to_array(each.raw) == std::to_array(expected.raw));
    }
    CHECK(entry.gid_type == IBV_GID_TYPE_ROCE_V2);
    CHECK(pkey == 0xffff);
}

TEST_CASE("the GID table has empty entries, and an end") {
    const auto context = open_device();
    ibv_port_attr port{};
    REQUIRE(ibv_query_port(context.get(), 1, &port) == 0);
    ibv_gid_entry entry{};
    CHECK(ibv_query_gid_ex(context.get(), 1, port.gid_tbl_len - 1, &entry, 0) == ENODATA);
    CHECK(ibv_query_gid_ex(context.get(), 1, port.gid_tbl_len, &entry, 0) == EINVAL);
    CHECK(ibv_query_gid_ex(context.get(), 2, 0, &entry, 0) == EINVAL);
    CHECK(ibv_query_gid_table(context.get(), &entry, 0, 0) == -EINVAL);
}

TEST_CASE("an object that is in use cannot be destroyed") {
    const End end;
    CHECK(ibv_dealloc_pd(end.pd.get()) == EBUSY);
    CHECK(ibv_destroy_cq(end.cq.get()) == EBUSY);
    CHECK(ibv_destroy_comp_channel(end.channel.get()) == EBUSY);
}

TEST_CASE("null handles, and those of another context, are refused") {
    const End end;
    const End other;
    ibv_cq* cq = GENERATE(false, true) ? other.cq.get() : nullptr;
    ibv_qp_init_attr_ex wanted = end.qp_attributes();
    wanted.recv_cq = cq;
    CHECK(refusal(ibv_create_qp_ex(end.context.get(), &wanted)) == EINVAL);
    CHECK(refusal(ibv_create_qp(end.pd.get(), nullptr)) == EINVAL);
    CHECK(refusal(ibv_create_cq(end.context.get(), 1, nullptr, other.channel.get(), 0)) == EINVAL);
    CHECK(ibv_modify_qp(end.qp.get(), nullptr, IBV_QP_STATE) == EINVAL);
}

TEST_CASE("what the device lacks gives EOPNOTSUPP") {
    const End end;
    ibv_qp_init_attr_ex wanted = end.qp_attributes(IBV_QPT_UD);
    wanted.send_ops_flags = IBV_QP_EX_WITH_RDMA_READ;
    CHECK(refusal(ibv_create_qp_ex(end.context.get(), &wanted)) == EOPNOTSUPP);
    wanted = end.qp_attributes(IBV_QPT_RAW_PACKET);
    CHECK(refusal(ibv_create_qp_ex(end.context.get(), &wanted)) == EOPNOTSUPP);
    ibv_cq_init_attr_ex cq = {.cqe = 1, .wc_flags = IBV_WC_EX_WITH_TM_INFO};
    CHECK(refusal(ibv_create_cq_ex(end.context.get(), &cq)) == EOPNOTSUPP);
}

TEST_CASE("a parent domain stands for its PD, and holds its parts") {
    Pair pair;
    ibv_context* context = pair.far.context.get();
    ibv_td_init_attr td_attributes{};
    const auto td = own(ibv_alloc_td(context, &td_attributes));
    ibv_parent_domain_init_attr parts = {.pd = pair.far.pd.get(), .td = td.get()};
    const auto parent = own(ibv_alloc_parent_domain(context, &parts));
    const auto mr = own(ibv_reg_mr(parent.get(), pair.far.memory.data(), page, all_rights));

    CHECK(pair.near.write("parent", pair.far.memory.address(), mr->rkey) == IBV_WC_SUCCESS);
    CHECK(ibv_dealloc_pd(parent.get()) == EBUSY);
    CHECK(ibv_dealloc_td(td.get()) == EBUSY);
    parts.pd = nullptr;
    CHECK(refusal(ibv_alloc_parent_domain(context, &parts)) == EINVAL);
}

TEST_CASE("closing a context destroys what is left on it") {
    const End keeper;
    const auto abandon_one = [] {
        End end(IBV_QPT_UD);
        const ibv_gid group = {.raw = {0xff, 0x0e, 1}};
        need(ibv_attach_mcast(end.qp.get(), &group, 0) == 0);
        ibv_comp_channel* channel = end.channel.release();
        std::ignore =
            std::tuple(end.qp.release(), end.mr.release(), end.cq.release(), end.pd.release());
        end.context.reset();
        ::close(channel->fd);
        std::free(channel);
    };
    abandon_one();
    const auto before = open_descriptors();
    abandon_one();
    CHECK(open_descriptors() == before);
}

}  // namespace
}  // namespace urxe::test
