#include "tools/urxe/launch/config_file.h"
#include "tests/catch.h"

#include <string>

namespace urxe::cli {
namespace {

constexpr std::string_view sample = R"(version = 1
link = "udp"
private = true
netdev = "eth1"
cgroup = "ci//job/"
limit = { qp = 4, mr_mem = "1M" }
fault = "loss=1%"
pcap = "out.pcap"
check = true
log = "info"

[groups."/ci"]
hca_object = 2000
cq = "max"
)";

Settings read(std::string_view text) {
    Settings settings;
    const Status status = apply_config_text(settings, text, "c.toml");
    INFO((status ? "" : status.error().reason));
    REQUIRE(status);
    return settings;
}

std::string refusal(std::string_view text) {
    Settings settings;
    const Status status = apply_config_text(settings, text, "c.toml");
    REQUIRE_FALSE(status);
    return status.error().reason;
}

std::string with_crlf(std::string_view text) {
    std::string result;
    for (const char character : text) {
        result += character == '\n' ? "\r\n" : std::string(1, character);
    }
    return result;
}

TEST_CASE("the profile is a name, or a table of a NIC and single limits") {
    CHECK(read(R"(profile = "qedr")").profile.load().value().profile.name == "qedr");
    const Profile profile =
        read("[profile]\nnic = 'qedr'\nmax_inline_data = 0x40").profile.load().value().profile;
    CHECK(profile[Cap::max_sge] == 4);
    CHECK(profile[Cap::max_inline_data] == 64);
    CHECK(refusal("[profile]\nmax_sge = 64") ==
          "c.toml:2: profile: max_sge is 64, and urxe offers no more than 32");
    CHECK(refusal("[profile]\nmax_sge = 4.5").starts_with("c.toml:2: max_sge: must be a whole"));
}

TEST_CASE("a configuration file reads the same with a BOM or CRLF") {
    const Settings settings =
        read(GENERATE(std::string(sample), with_crlf(sample), "\xef\xbb\xbf" + with_crlf(sample)));
    CHECK(settings.options.device == DeviceOptions{.link = LinkChoice::udp, .netdev = "eth1"});
    CHECK(settings.is_private);
    CHECK(settings.options.cgroup == "/ci/job");
    CHECK(settings.limits == *Limits::parse("qp=4 mr_mem=1048576"));
    CHECK(settings.options.fault == "loss=1%");
    CHECK(settings.options.pcap == "out.pcap");
    CHECK(settings.options.check);
    CHECK(settings.log == "info");
    CHECK(settings.groups.at("/ci") == *Limits::parse("hca_object=2000 cq=max"));
}

TEST_CASE("a file may list devices, which are numbered with the interfaces first") {
    const Settings settings = read(R"(address = ["127.0.0.2", "FD00::0:1"]
netdev = "eth0 eth1")");
    const std::vector<Options> devices = settings.options.for_each_device().value();
    std::string listing;
    for (const Options& each : devices) {
        listing +=
            fmt::format("{}={}{} ", each.device.name, each.device.netdev, each.device.address);
    }
    CHECK(listing == "urxe0=eth0 urxe1=eth1 urxe2=127.0.0.2 urxe3=fd00::1 ");
    CHECK_THAT(refusal(R"(address = ["127.0.0.2", 3])"), Contains("c.toml:1: address: must be"));
    CHECK_THAT(refusal(R"(address = "127.0.0.2/8")"), Contains("is not an IP address"));
}

TEST_CASE("words may be in any letter case, and names keep theirs") {
    const Settings settings = read(R"(link = "UDP"
check = True
  "private"=TRUE # of course
log = "Info"
netdev = "ETH0"
pcap = "check.PCAP"
fault = "LOSS=1%"
limit = { QP = "MAX", mr_mem = "1mib" }
groups."/CI" = "Cq=2")");
    CHECK(settings.options.device == DeviceOptions{.link = LinkChoice::udp, .netdev = "ETH0"});
    CHECK(settings.options.check);
    CHECK(settings.is_private);
    CHECK(settings.log == "info");
    CHECK(settings.options.pcap == "check.PCAP");
    CHECK(settings.limits == *Limits::parse("qp=max mr_mem=1M"));
    CHECK(settings.groups.at("/CI") == *Limits::parse("cq=2"));
}

TEST_CASE("limits may be written as on the command line") {
    const Limits expected = *Limits::parse("qp=4 cq=2");
    CHECK(read("limit = 'qp=4 cq=2'").limits == expected);
    CHECK(read("limit = ['qp=4', 'cq=2']").limits == expected);
    CHECK(read("[limit]\nqp = 4\ncq = '2'").limits == expected);
}

TEST_CASE("a mistake in the file is named with its line") {
    const auto [text, named] = GENERATE(table<std::string, std::string>({
        {"\nlnik = 'udp'", "lnik"},
        {"\nlink = 'tcp'", "tcp"},
        {"\nlink = 3", "link"},
        {"\nlink = udp", ""},
        {"\ncheck = 'yes'", "check"},
        {"\nfault = 'lose=1%'", "lose"},
        {"\nversion = 2", "number 1"},
        {"\ngroups = 1", "groups"},
        {"\né = 1", "é"},
        {"[limit]\nqp = -1", "-1"},
        {"[limit]\nqp = 1.5", "qp"},
        {"[groups.'/a']\nqps = 1", "qps"},
        {"log = 'off'\nlog = 'off'", "log"},
    }));
    CHECK_THAT(refusal(text), StartsWith("c.toml:2: ") && Contains(named));
}

TEST_CASE("a file in UTF-16 is refused with the fix") {
    CHECK_THAT(refusal("\xff\xfel"), Contains("UTF-8"));
}

TEST_CASE("a file that never ends is refused") {
    Settings settings;
    CHECK_THAT(apply_config_file(settings, "/dev/zero").error().reason, Contains("too large"));
}

}  // namespace
}  // namespace urxe::cli
