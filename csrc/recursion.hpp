// The order in which a tree is walked: each node folds its children into its head, from the left,
// and passes a result up. plan/kernels.hpp says what the steps compute.
//
// A Binding has movable types Left, for a fold so far, and Right, for a result; and four steps:
//
//   Left  head(Node)                head(n)
//   Right word(Node)                up(n) of a word
//   Left  extend(Left, Right)       one step of the fold
//   Right close(Left, Right, Node)  its last step: adds n's term to D and returns up(n)
//
// The order of the steps depends on the shape of the tree alone. A binding that records them in
// place of computing them gets a tape for an adjoint pass, or a plan.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "forest.hpp"

namespace dtk {

// The numbers that pick the kernel.
struct Weights {
  double node, stop, word, lone, scale;
  double gap = 0;  // for each child that a fragment skips; at 0 it keeps all of them or none

  bool is_partial() const { return gap > 0; }
};

// The node that a step works on.
struct Node {
  size_t index;  // in the whole forest
  uint32_t label;
  bool is_root = false;  // known to `close` alone
};

template <class Binding>
class Recursion {
  using Left = typename Binding::Left;
  using Right = typename Binding::Right;

 public:
  explicit Recursion(Binding& binding) : binding_(binding) {}

  // A tree that is one leaf has no step, unless `counts_leaves`.
  void run(const Forest& forest, size_t r, bool counts_leaves = false) {
    const Row row = forest.row(r);
    first_node_ = forest.starts[r];
    for (uint32_t root = 0; root < row.nodes; root = row.end(root)) {
      if (counts_leaves || !row.is_leaf(root)) run_tree(row, root);
    }
  }

  // Returns up(root). If `run` was never called, a Node's index counts from the row's start.
  Right run_tree(const Row row, uint32_t root) {
    for (uint32_t next = root;;) {
      Right up = descend(row, next, root);  // always that of the node finished last
      for (;;) {
        if (visits_.empty()) return up;
        Visit& visit = visits_.back();
        if (visit.child == 0) {
          folds_.emplace_back(binding_.head(node_at(row, visit.node)), std::move(up));
          next = visit.node + 1;
        } else {
          next = row.end(visit.child);
          Left& prefix = folds_.back().prefix;
          if (next == row.end(visit.node)) {
            up = binding_.close(std::move(prefix), std::move(up),
                                node_at(row, visit.node, visit.node == root));
            folds_.pop_back();
            visits_.pop_back();
            continue;
          }
          prefix = binding_.extend(std::move(prefix), std::move(up));
        }
        visit.child = next;
        if (next != visit.largest) break;
        up = std::move(folds_.back().largest);
      }
    }
  }

 private:
  // A node's largest child is worked out before its fold starts. Only the way down into a smaller
  // child then holds vectors, so a tree of n nodes needs O(log n) of them however deep it is.
  struct Visit {
    uint32_t node, largest;
    uint32_t child;  // the one that its fold is at, or 0 before the fold
  };
  struct Fold {
    Fold(Left head, Right up) : prefix(std::move(head)), largest(std::move(up)) {}
    Left prefix;
    Right largest;
  };

  // Follows the largest children from `node` down to a word. A node above just that word, as half
  // of all inner nodes are, is closed at once.
  Right descend(const Row& row, uint32_t node, uint32_t root) {
    while (row.sizes[node] > 2) {
      const uint32_t largest = largest_child(row, node);
      Visit& visit = visits_.emplace_back();
      visit.node = node;
      visit.largest = node = largest;
    }
    if (row.is_leaf(node)) return binding_.word(node_at(row, node));
    Right word = binding_.word(node_at(row, node + 1));
    return binding_.close(binding_.head(node_at(row, node)), std::move(word),
                          node_at(row, node, node == root));
  }

  // The first of them, if there are several.
  static uint32_t largest_child(const Row& row, uint32_t node) {
    uint64_t best = 0;  // a size and a position in one number, so that no branch compares them
    for (uint32_t child = node + 1; child < row.end(node); child = row.end(child)) {
      best = std::max(best, uint64_t{row.sizes[child]} << 32 | ~child);
    }
    return ~uint32_t(best);
  }

  Node node_at(const Row& row, uint32_t position, bool is_root = false) const {
    return {first_node_ + position, row.labels[position], is_root};
  }

  Binding& binding_;
  size_t first_node_ = 0;
  std::vector<Visit> visits_;
  std::vector<Fold> folds_;
};

}  // namespace dtk
