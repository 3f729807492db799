#include "pool/ledger.h"
#include "tests/catch.h"

#include <thread>

namespace urxe {
namespace {

constexpr Cost qp{Kind::qp};

Limits limits(std::string_view text) {
    return Limits::parse(text).value();
}

KeyReport row(Ledger& ledger, const std::string& path, std::string_view key) {
    return ledger.report(path).value().keys.at(find_limit_key(key).value());
}

// A process's account, as a session keeps it.
struct Holder {
    Holder(Ledger& ledger, std::string path) : member(ledger, std::move(path), tally) {}

    Status charge(const Cost& cost) {
        return tally.add_if_unlimited(cost) ? Status{} : member.charge(cost);
    }

    Tally tally;
    Ledger::Member member;
};

TEST_CASE("A refusal gives EAGAIN and names the group, the key and the limit") {
    Ledger ledger;
    ledger.set_limits({{"/job", limits("qp=1")}});
    Holder holder(ledger, "/job/step");
    REQUIRE(holder.charge(qp));
    const Status refused = holder.charge(qp);
    REQUIRE_FALSE(refused);
    CHECK(refused.error().code == EAGAIN);
    CHECK_THAT(refused.error().reason, Contains("/job ") && Contains("qp=1"));
    CHECK(row(ledger, "/job", "qp").refused == 1);

    holder.tally.subtract(qp);
    CHECK(holder.charge(qp));
}

TEST_CASE("The tightest limit on the way to the root wins, across all members") {
    Ledger ledger;
    ledger.set_limits({{"/", limits("qp=3")}, {"/a", limits("qp=2")}, {"/a/b", limits("qp=9")}});
    Holder deep(ledger, "/a/b");
    Holder outside(ledger, "/ab");
    REQUIRE(deep.charge(qp));
    REQUIRE(deep.charge(qp));
    CHECK_THAT(deep.charge(qp).error().reason, Contains("group /a has"));
    REQUIRE(outside.charge(qp));
    CHECK_THAT(outside.charge(qp).error().reason, Contains("group / has"));
    CHECK(row(ledger, "/a/b", "qp").peak == 2);
    CHECK(row(ledger, "/", "qp").current == 3);
}

TEST_CASE("A refusal by one key leaves the others uncharged") {
    Ledger ledger;
    ledger.set_limits({{"/", limits("mr_mem=1M")}, {"/a", limits("mr=5")}});
    Holder holder(ledger, "/a");
    CHECK_THAT(holder.charge({Kind::mr, 1, (1 << 20) + 1}).error().reason, Contains("mr_mem=1M"));
    for (const char* key : {"mr", "hca_object", "mr_mem"}) {
        CHECK(row(ledger, "/a", key).peak == 0);
    }
    CHECK(holder.charge({Kind::mr, 1, 1 << 20}));
    CHECK_FALSE(holder.charge({Kind::mr, 0, unlimited}));
}

TEST_CASE("A context is an hca_handle, and what it makes is an hca_object") {
    Ledger ledger;
    Holder holder(ledger, "/");
    for (const KindInfo& kind : kinds) {
        REQUIRE(holder.charge({kind.kind}));
    }
    CHECK(row(ledger, "/", "hca_handle").current == 1);
    CHECK(row(ledger, "/", "hca_object").current == 8);
    CHECK(row(ledger, "/", "mc_grp").current == 1);
}

TEST_CASE("Only a member with a limit on its path has to ask") {
    Ledger ledger;
    ledger.set_limits({{"/limited", limits("cq=1")}, {"/watched", limits("qp=max")}});
    Holder limited(ledger, "/limited/x");
    Holder watched(ledger, "/watched");
    CHECK_FALSE(limited.tally.add_if_unlimited(qp));
    CHECK(watched.tally.add_if_unlimited(qp));
    CHECK(row(ledger, "/watched", "qp").current == 1);
    CHECK(row(ledger, "/limited", "qp").current == 0);

    ledger.set_limits({});
    CHECK(limited.tally.add_if_unlimited(qp));
}

TEST_CASE("A limit below what is already held blocks only new objects of its key") {
    Ledger ledger;
    Holder holder(ledger, "/job");
    REQUIRE(holder.charge({Kind::qp, 3}));
    ledger.set_limits({{"/job", limits("qp=2")}});
    CHECK(row(ledger, "/job", "qp").current == 3);
    CHECK_FALSE(holder.charge(qp));
    CHECK(holder.charge({Kind::cq}));
    holder.tally.subtract({Kind::qp, 2});
    CHECK(holder.charge(qp));
}

TEST_CASE("A member that goes gives everything back, and its peak stays") {
    Ledger ledger;
    ledger.set_limits({{"/job", limits(GENERATE("", "qp=9"))}});
    {
        Holder holder(ledger, "/job");
        REQUIRE(holder.charge({Kind::qp, 5}));
        holder.tally.subtract({Kind::qp, 2});
    }
    CHECK(row(ledger, "/job", "qp").current == 0);
    CHECK(row(ledger, "/job", "qp").peak == 5);
}

TEST_CASE("A new group inherits no peak from before its time") {
    Ledger ledger;
    Holder holder(ledger, "/job");
    REQUIRE(holder.charge(qp));
    holder.tally.subtract(qp);
    ledger.set_limits({{"/job", {}}});
    CHECK(row(ledger, "/job", "qp").peak == 0);
}

TEST_CASE("Limits beat defaults, key by key") {
    Ledger ledger;
    ledger.set_defaults("/job", limits("qp=1 cq=1"));
    ledger.set_limits({{"/job", limits("qp=max")}});
    CHECK(row(ledger, "/job", "qp").max == unlimited);
    CHECK(row(ledger, "/job", "cq").max == 1);

    ledger.set_limits({});
    ledger.clear_defaults("/job");
    CHECK(ledger.report("/job").error().code == ENOENT);
}

TEST_CASE("A throw-away group lasts while it has members, and stays under its parent's limits") {
    Ledger ledger;
    ledger.set_limits({{"/ci", limits("cq=0")}});
    const std::string outer = throwaway_group_path("/ci", "1", limits("qp=1"));
    {
        Holder holder(ledger, throwaway_group_path(outer, "2", limits("qp=5")));
        CHECK(ledger.report().size() == 3);
        CHECK(holder.charge(qp));
        CHECK_FALSE(holder.charge(qp));
        CHECK_FALSE(holder.charge({Kind::cq}));
    }
    CHECK(ledger.report().size() == 1);
}

TEST_CASE("A limit that is set while others charge without asking misses nothing") {
    for (int round = 0; round < 200; ++round) {
        Ledger ledger;
        Holder holder(ledger, "/job");
        std::uint64_t granted = 0;
        std::thread process([&] {
            while (holder.tally.add_if_unlimited(qp)) {
                ++granted;
            }
        });
        ledger.set_limits({{"/job", limits("qp=0")}});
        const std::uint64_t seen = row(ledger, "/job", "qp").current;
        process.join();
        REQUIRE(seen >= granted);
        REQUIRE(row(ledger, "/job", "qp").current == granted);
    }
}

}  // namespace
}  // namespace urxe
