#include "net/profile/built_in.h"
#include "net/profile/choice.h"
#include "net/profile/devinfo.h"
#include "tests/catch.h"

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace urxe {
namespace {

constexpr std::string_view two_nics = R"(me@node7:~$ ibv_devinfo -v
hca_id:	small0
	transport:			InfiniBand (0)
	vendor_id:			0x1234
	phys_port_cnt:			2
	max_qp:				500
	max_qp_wr:			1000
	device_cap_flags:		0x00121010
					AUTO_PATH_MIG
					Unknown flags: 0x8000
	max_sge:			4
	max_cq:				16777216
	a_field_of_the_future:		yes
	atomic_cap:			ATOMIC_NONE (0)
	general_odp_caps:
					ODP_SUPPORT
	rc_odp_caps:
					SUPPORT_SEND
					SUPPORT_READ
	ud_odp_caps:
					NO SUPPORT
	completion timestamp_mask:			0x0000ffffffffffff
	max_num_tags:			127
	max_sge:			1
	maximum available device memory:	8192Bytes

		port:	1
			active_mtu:		1024 (3)
			GID[  0]:		fe80::1, RoCE v2
		port:	2
			active_mtu:		256 (1)

hca_id:	large0
	max_qp_wr:			32768
	max_sge:			30
)";

std::string replaced(std::string_view text, char letter, std::string_view by) {
    std::string result;
    for (const char each : text) {
        result += each == letter ? by : std::string_view(&each, 1);
    }
    return result;
}

std::string in_utf16(std::string_view text) {
    std::string result = "\xff\xfe";
    for (const char each : text) {
        result += {each, '\0'};
    }
    return result;
}

DevinfoReading reading_of(std::string_view text, std::string_view device = "") {
    const Result<DevinfoReading> reading = read_devinfo(text, device, "nic.txt");
    INFO((reading ? "" : reading.error().reason));
    REQUIRE(reading);
    return *reading;
}

std::string refusal_of(std::string_view text, std::string_view device = "") {
    const Result<DevinfoReading> reading = read_devinfo(text, device, "nic.txt");
    REQUIRE_FALSE(reading);
    return reading.error().reason;
}

Result<Profile> chosen(std::initializer_list<std::string_view> values) {
    ProfileChoice choice;
    for (const std::string_view value : values) {
        URXE_TRY(choice.add(value));
    }
    return choice.load().map([](const LoadedProfile& loaded) { return loaded.profile; });
}

TEST_CASE("a profile has the limits of the first device and its first port") {
    const DevinfoReading reading = reading_of(two_nics);
    const Profile& profile = reading.profile;
    CHECK(reading.device == "small0");
    CHECK(reading.other_devices == std::vector<std::string>{"large0"});
    CHECK(profile[Cap::max_qp] == 500);
    CHECK(profile[Cap::max_qp_wr] == 1000);
    CHECK(profile[Cap::max_sge] == 4);
    CHECK(profile[Cap::atomic_cap] == 0);
    CHECK(profile[Cap::device_cap_flags] == 0x121000);
    CHECK(profile[Cap::general_odp_caps] == IBV_ODP_SUPPORT);
    CHECK(profile[Cap::rc_odp_caps] == (IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_READ));
    CHECK(profile[Cap::ud_odp_caps] == 0);
    CHECK(profile[Cap::completion_timestamp_mask] == 0xffffffffffff);
    CHECK(profile[Cap::max_dm_size] == 8192);
    CHECK(profile.mtu() == 1024);
}

TEST_CASE("what urxe cannot offer is named, and is not advertised") {
    const DevinfoReading reading = reading_of(two_nics);
    CHECK(reading.profile[Cap::max_cq] == info(Cap::max_cq).most);
    CHECK(reading.not_offered == std::vector<std::string>{"more than one port", "AUTO_PATH_MIG",
                                                          "max_cq above 1048576", "tag matching"});
}

TEST_CASE("a max_ah of 0 is no limit") {
    CHECK(reading_of("max_qp_wr: 100\nmax_ah: 0\n").profile[Cap::max_ah] == info(Cap::max_ah).most);
}

TEST_CASE("another device is chosen by its name, and lacks the features that it does not show") {
    const Profile profile = reading_of(two_nics, "large0").profile;
    CHECK(profile[Cap::max_sge] == 30);
    CHECK(profile[Cap::max_qp] == info(Cap::max_qp).most);
    CHECK(profile[Cap::general_odp_caps] == 0);
    CHECK(profile[Cap::max_dm_size] == 0);
    CHECK(refusal_of(two_nics, "absent0") ==
          "nic.txt has no device 'absent0', only small0, large0");
}

TEST_CASE("the output reads the same however it was pasted or saved") {
    const std::string text =
        GENERATE(replaced(two_nics, '\t', "    "), replaced(two_nics, '\t', "\xc2\xa0 "),
                 replaced(two_nics, '\n', " \r\n"), replaced(two_nics, '\n', "\r"),
                 "\xef\xbb\xbf" + std::string(two_nics.substr(two_nics.find("hca_id"))),
                 in_utf16(replaced(two_nics, '\n', "\r\n")),
                 std::string(two_nics.substr(two_nics.find("\ttransport"), 900)));
    CHECK(reading_of(text).profile == reading_of(two_nics).profile);
}

TEST_CASE("a file that is no such output is refused with the cause") {
    CHECK(refusal_of("") == "nic.txt has no limits such as max_qp_wr; save `ibv_devinfo -v` in it");
    CHECK(refusal_of("hca_id: a\n port: 1\n max_mtu: 4096 (5)\n").find("with the -v") !=
          std::string::npos);
    CHECK(refusal_of("hca_id: a\r\n max_sge: many\r\n") ==
          "nic.txt:2: max_sge is 'many', which is no whole number");
    CHECK(refusal_of("max_sge: 0") == "nic.txt:1: max_sge must be at least 1");
    CHECK(refusal_of("max_qp: -4").starts_with("nic.txt:1: max_qp is '-4'"));
}

TEST_CASE("each built-in profile loads, and survives the way through a variable") {
    for (const BuiltInProfile& known : built_in_profiles) {
        const Result<Profile> profile = chosen({known.name});
        REQUIRE(profile);
        CHECK(profile->name == known.name);
        CHECK(profile->values != Profile().values);
        CHECK(chosen({"max_sge=1", profile_text(*profile)}).value() == *profile);
    }
}

TEST_CASE("single limits apply over the NIC, whichever comes first") {
    const Profile profile = chosen({"max_inline_data=32, MAX_QP=9", "QEDR", "max_qp=0x10"}).value();
    CHECK(profile.name == "qedr");
    CHECK(profile[Cap::max_sge] == 4);
    CHECK(profile[Cap::max_inline_data] == 32);
    CHECK(profile[Cap::max_qp] == 16);
    CHECK(chosen({"max_sge=2"})->name == "custom");
    CHECK(chosen({"qedr", "max_sge=2", "none"}).value() == Profile());
}

TEST_CASE("a bad name or limit is refused") {
    const std::string_view value = GENERATE(as<std::string_view>(), "no-such-nic", "max_sge=33",
                                            "max_sge=", "sges=4", "active_mtu=1500", "max_sge=4,8");
    CHECK_FALSE(chosen({value}));
}

}  // namespace
}  // namespace urxe
