// The tree of ranges, against a plain list.
#include "net/memory/range_tree.h"

#include "tests/catch.h"

#include <random>
#include <set>

namespace urxe {
namespace {

TEST_CASE("The tree finds just the ranges that a search of all of them would") {
    std::mt19937 random(GENERATE(1, 2, 3));
    const auto any_range = [&] {
        const std::uintptr_t begin = 1 + random() % 3000;
        return AddressRange{begin, begin + 1 + random() % (random() % 20 == 0 ? 500 : 8)};
    };
    RangeTree tree;
    std::vector<RangeTree::Node> nodes(200);
    std::set<const RangeTree::Node*> inserted;
    int wrong = 0;
    for (int step = 0; step < 2000; ++step) {
        if (RangeTree::Node& node = nodes[random() % nodes.size()]; inserted.erase(&node) != 0) {
            tree.erase(node);
        } else {
            tree.insert(node, any_range());
            inserted.insert(&node);
        }

        const AddressRange wanted = any_range();
        std::multiset<std::uintptr_t> expected;
        std::uintptr_t reach = 0;
        for (const RangeTree::Node* node : inserted) {
            if (node->range().overlaps(wanted)) {
                expected.insert(node->range().begin);
            }
            reach = std::max(reach, node->range().begin < wanted.end ? node->range().end : 0);
        }
        std::vector<std::uintptr_t> found;
        tree.for_each_in(wanted, [&](const auto& node) { found.push_back(node.range().begin); });
        const RangeTree::Node* first = tree.first_in(wanted);
        const bool is_right =
            std::ranges::equal(found, expected) && tree.highest_end_below(wanted.end) == reach &&
            (first != nullptr ? first->range().begin : 0) == (found.empty() ? 0 : found[0]);
        wrong += is_right ? 0 : 1;
    }
    CHECK(wrong == 0);
}

}  // namespace
}  // namespace urxe
