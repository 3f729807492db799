#include "pool/limits.h"
#include "tests/catch.h"

namespace urxe {
namespace {

TEST_CASE("Limits are read as people and the kernel write them") {
    const auto [text, normal] = GENERATE(table<std::string, std::string>({
        {"qp=4 mr_mem=64M hca_object=max", "hca_object=max qp=4 mr_mem=64M"},
        {"urxe0 hca_handle=2 hca_object=2000\n", "hca_handle=2 hca_object=2000"},
        {"qp=0,cq=1", "qp=0 cq=1"},
        {"qp=1 qp=2", "qp=2"},
        {"mr_mem=1048576", "mr_mem=1M"},
        {"mr_mem=1025k", "mr_mem=1025K"},
        {"mr_mem=2GiB", "mr_mem=2G"},
        {"QP=Max MR_MEM=2gib Cq=1", "qp=max cq=1 mr_mem=2G"},
        {"mr_mem=3MIB", "mr_mem=3M"},
        {"mr_mem=1000", "mr_mem=1000"},
        {"", ""},
    }));
    CHECK(Limits::parse(text).value().to_string() == normal);
}

TEST_CASE("A bad key or value is refused by name") {
    const auto [text, named] = GENERATE(table<std::string, std::string>({
        {"qp=1 qps=4", "'qps'"},
        {"mc_elem=4", "'mc_elem'"},
        {"mlx5_0 qp=4", "'mlx5_0'"},
        {"qp", "'qp'"},
        {"qp=", "'' for qp"},
        {"qp=-1", "'-1' for qp"},
        {"qp=4K", "'4K' for qp"},
        {"qp=99999999999999999999", "for qp"},
        {"mr_mem=1.5G", "'1.5G' for mr_mem"},
        {"mr_mem=16777216T", "for mr_mem"},
    }));
    const Result<Limits> limits = Limits::parse(text);
    REQUIRE_FALSE(limits);
    CHECK(limits.error().code == EINVAL);
    CHECK_THAT(limits.error().reason, Contains(named));
}

TEST_CASE("An update leaves omitted keys as they are") {
    Limits limits = Limits::parse("qp=4 cq=2").value();
    limits.update(Limits::parse("cq=max pd=1").value());
    CHECK(limits.to_string() == "pd=1 qp=4 cq=max");
}

TEST_CASE("A group's path has one spelling") {
    CHECK(normalise_group_path("ci//job/").value() == "/ci/job");
    CHECK(normalise_group_path("//").value() == "/");
    CHECK_FALSE(normalise_group_path(""));
    CHECK_FALSE(normalise_group_path("/a/../b"));
    CHECK_FALSE(normalise_group_path("/a\tb"));
    CHECK_FALSE(normalise_group_path(std::string(5000, 'a')));
}

TEST_CASE("A group contains paths by whole names") {
    CHECK(group_contains("/", "/a"));
    CHECK(group_contains("/a", "/a"));
    CHECK(group_contains("/a", "/a/b"));
    CHECK_FALSE(group_contains("/a", "/ab"));
    CHECK_FALSE(group_contains("/a/b", "/a"));
}

}  // namespace
}  // namespace urxe
