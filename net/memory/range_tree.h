// Finds, among any number of address ranges, those that overlap another.
#pragma once

#include "rxe/memory/address_space.h"

#include <atomic>
#include <utility>

namespace urxe {

// An intrusive treap in the order of first addresses, where each node knows the highest end below
// it.
class RangeTree {
public:
    class Node {
    public:
        [[nodiscard]] AddressRange range() const { return {begin_, end_}; }

    private:
        friend class RangeTree;

        // A field that may be read while it is written.
        template <class T>
        class Shared {
        public:
            Shared() = default;
            Shared(const Shared& other) { *this = T(other); }
            Shared& operator=(const Shared& other) { return *this = T(other); }
            Shared& operator=(T value) {
                value_.store(value, std::memory_order_release);
                return *this;
            }
            operator T() const { return value_.load(std::memory_order_acquire); }

        private:
            std::atomic<T> value_{};
        };

        Shared<std::uintptr_t> begin_, end_, highest_;
        Shared<Node*> left_, right_;
    };

    void insert(Node& node, AddressRange range);
    void erase(Node& node);

    [[nodiscard]] Node* any() const { return root_; }
    // The lowest that overlaps `range`. Beside a writer it gives a wrong answer and does no other
    // harm, as long as erased nodes stay nodes.
    [[nodiscard]] Node* first_in(AddressRange range) const;
    // The highest end of those that begin below `address`, or 0.
    [[nodiscard]] std::uintptr_t highest_end_below(std::uintptr_t address) const;

    // `visit` may change the tree. It meets what it puts further on in the range, too.
    void for_each_in(AddressRange range, auto visit) const {
        for (Key done; Node* node = first_after(root_, range, done);) {
            done = key_of(*node);
            visit(*node);
        }
    }

private:
    using Key = std::pair<std::uintptr_t, std::uintptr_t>;
    static Key key_of(const Node& node) { return {node.begin_, address_of(&node)}; }

    static Node* with_children(Node& node, Node* left, Node* right);
    static std::pair<Node*, Node*> split(Node* tree, Key key);
    static Node* join(Node* low, Node* high);
    static Node* with(Node* tree, Node& node);
    static Node* without(Node& tree, Node& node);
    static Node* first_after(Node* tree, AddressRange range, Key done);

    Node::Shared<Node*> root_;
};

}  // namespace urxe
