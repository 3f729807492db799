#include "net/memory/range_tree.h"

namespace urxe {
namespace {

// Far deeper than a treap of all the nodes that fit in memory. It ends a search that a writer has
// led in a circle.
constexpr unsigned deepest = 1000;

// Any order will do that has nothing to do with the ranges'.
std::uint64_t priority_of(const RangeTree::Node* node) {
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    const std::uint64_t mixed = address_of(node) * golden_ratio;
    return (mixed ^ mixed >> 32) * golden_ratio;
}

}  // namespace

void RangeTree::insert(Node& node, AddressRange range) {
    node.begin_ = range.begin;
    node.end_ = range.end;
    root_ = with(root_, node);
}

void RangeTree::erase(Node& node) {
    root_ = without(*root_, node);
}

RangeTree::Node* RangeTree::first_in(AddressRange range) const {
    Node* node = range.empty() ? nullptr : any();
    for (unsigned depth = 0; node != nullptr && node->highest_ > range.begin && depth < deepest;
         ++depth) {
        if (Node* left = node->left_; left != nullptr && left->highest_ > range.begin) {
            node = left;
        } else if (node->begin_ >= range.end) {
            break;
        } else if (node->end_ > range.begin) {
            return node;
        } else {
            node = node->right_;
        }
    }
    return nullptr;
}

std::uintptr_t RangeTree::highest_end_below(std::uintptr_t address) const {
    std::uintptr_t reach = 0;
    for (const Node* node = root_; node != nullptr;) {
        const Node* left = node->left_;
        if (node->begin_ >= address) {
            node = left;
            continue;
        }
        reach = std::max<std::uintptr_t>(reach, node->end_);
        if (left != nullptr) {
            reach = std::max<std::uintptr_t>(reach, left->highest_);
        }
        node = node->right_;
    }
    return reach;
}

RangeTree::Node* RangeTree::with_children(Node& node, Node* left, Node* right) {
    std::uintptr_t highest = node.end_;
    for (const Node* child : {left, right}) {
        if (child != nullptr) {
            highest = std::max<std::uintptr_t>(highest, child->highest_);
        }
    }
    node.left_ = left;
    node.right_ = right;
    node.highest_ = highest;
    return &node;
}

std::pair<RangeTree::Node*, RangeTree::Node*> RangeTree::split(Node* tree, Key key) {
    if (tree == nullptr) {
        return {};
    }
    if (key_of(*tree) < key) {
        const auto [low, high] = split(tree->right_, key);
        return {with_children(*tree, tree->left_, low), high};
    }
    const auto [low, high] = split(tree->left_, key);
    return {low, with_children(*tree, high, tree->right_)};
}

RangeTree::Node* RangeTree::join(Node* low, Node* high) {
    if (low == nullptr || high == nullptr) {
        return low != nullptr ? low : high;
    }
    return priority_of(low) > priority_of(high)
               ? with_children(*low, low->left_, join(low->right_, high))
               : with_children(*high, join(low, high->left_), high->right_);
}

RangeTree::Node* RangeTree::with(Node* tree, Node& node) {
    if (tree == nullptr || priority_of(&node) > priority_of(tree)) {
        const auto [low, high] = split(tree, key_of(node));
        return with_children(node, low, high);
    }
    return key_of(node) < key_of(*tree)
               ? with_children(*tree, with(tree->left_, node), tree->right_)
               : with_children(*tree, tree->left_, with(tree->right_, node));
}

RangeTree::Node* RangeTree::without(Node& tree, Node& node) {
    if (&tree == &node) {
        return join(node.left_, node.right_);
    }
    return key_of(node) < key_of(tree)
               ? with_children(tree, without(*tree.left_, node), tree.right_)
               : with_children(tree, tree.left_, without(*tree.right_, node));
}

RangeTree::Node* RangeTree::first_after(Node* tree, AddressRange range, Key done) {
    if (tree == nullptr || tree->highest_ <= range.begin || range.empty()) {
        return nullptr;
    }
    if (key_of(*tree) > done) {
        if (Node* lower = first_after(tree->left_, range, done)) {
            return lower;
        }
        if (tree->end_ > range.begin && tree->begin_ < range.end) {
            return tree;
        }
    }
    return tree->begin_ < range.end ? first_after(tree->right_, range, done) : nullptr;
}

}  // namespace urxe
