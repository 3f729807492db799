#include "net/tap/fault_spec.h"
#include "tests/catch.h"

namespace urxe::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("a fault spec is read, and printed the same way") {
    const std::string text = "loss=1%,dup=0.1%,reorder=2%,corrupt=0.01%,delay=200us,seed=7";
    const FaultSpec spec = FaultSpec::parse(text).value();
    CHECK(
        spec ==
        FaultSpec{.loss = 1, .dup = 0.1, .reorder = 2, .corrupt = 0.01, .delay = 200us, .seed = 7});
    CHECK(spec.to_string() == text);
    CHECK(!spec.is_harmless());
    CHECK(FaultSpec::parse("delay=1.5ms").value().to_string() == "delay=1500us");
}

TEST_CASE("a spec may name a rate and a peer") {
    const FaultSpec spec = FaultSpec::parse("peer=127.0.0.3,rate=2.5GBIT").value();
    CHECK(spec.rate == 2'500'000'000);
    CHECK(spec.to_string() == "rate=2500Mbit,peer=127.0.0.3");
    CHECK(!spec.is_harmless());
    CHECK(FaultSpec::parse("peer=fd00::1,rate=0").value().is_harmless());
}

TEST_CASE("a spec may be in any letter case") {
    CHECK(FaultSpec::parse("LOSS=1%,Delay=2MS,SEED=7").value().to_string() ==
          "loss=1%,delay=2ms,seed=7");
    CHECK(FaultSpec::parse("None").value().is_harmless());
    CHECK_THAT(FaultSpec::parse("loss=1%,LOSS=2%").error().reason, Contains("given twice"));
}

TEST_CASE("a spec may ask for nothing") {
    CHECK(FaultSpec::parse(GENERATE("", "none", "loss=0,delay=0", "dup=0%,seed=3"))
              .value()
              .is_harmless());
}

TEST_CASE("a bad key or value is refused by name") {
    const auto [text, culprit] = GENERATE(table<std::string, std::string>({
        {"los=1%", "'los'"},
        {"loss=1%,", "''"},
        {"loss", "loss is ''"},
        {"loss=1", "loss is '1'"},
        {"dup=101%", "dup is '101%'"},
        {"corrupt=-1%", "corrupt is '-1%'"},
        {"reorder=nan%", "reorder is 'nan%'"},
        {"delay=5", "delay is '5'"},
        {"delay=11s", "delay is '11s'"},
        {"delay=1e300s", "delay is '1e300s'"},
        {"rate=1Gbps", "rate is '1Gbps'"},
        {"rate=5bit", "rate is '5bit'"},
        {"rate=infGbit", "rate is 'infGbit'"},
        {"peer=node1", "peer is 'node1'"},
        {"seed=-1", "seed is '-1'"},
        {"loss=1%,loss=2%", "loss is given twice"},
    }));
    const Result<FaultSpec> spec = FaultSpec::parse(text);
    REQUIRE(!spec);
    CHECK_THAT(spec.error().reason, Contains(culprit));
}

TEST_CASE("a spec that was not parsed can be validated") {
    CHECK(FaultSpec{.loss = 100}.validate());
    CHECK(!FaultSpec{.loss = 101}.validate());
    CHECK(!FaultSpec{.delay = -1ns}.validate());
}

}  // namespace
}  // namespace urxe::test
