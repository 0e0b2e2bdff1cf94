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
  Right run_tree(const Row& row, uint32_t root) {
    Right up = descend(row, root);  // always that of the node finished last
    while (!visits_.empty()) {
      Visit& visit = visits_.back();
      const Node node = node_at(row, visit.node);
      if (visit.next_child == 0) {
        folds_.push_back({binding_.head(node), std::move(up)});
        visit.next_child = visit.node + 1;
      } else {
        visit.next_child = row.end(visit.next_child);
        Left& prefix = folds_.back().prefix;
        if (visit.next_child == row.end(visit.node)) {
          up = binding_.close(std::move(prefix), std::move(up),
                              {node.index, node.label, visit.node == root});
          folds_.pop_back();
          visits_.pop_back();
          continue;
        }
        prefix = binding_.extend(std::move(prefix), std::move(up));
      }
      const uint32_t child = visit.next_child;
      up = child == visit.largest ? std::move(folds_.back().largest) : descend(row, child);
    }
    return up;
  }

 private:
  // A node's largest child is worked out before its fold starts. Only the way down into a smaller
  // child then holds vectors, so a tree of n nodes needs O(log n) of them however deep it is.
  struct Visit {
    uint32_t node, largest, next_child;
  };
  struct Fold {
    Left prefix;
    Right largest;
  };

  // Follows the largest children from `node` down to a word.
  Right descend(const Row& row, uint32_t node) {
    while (!row.is_leaf(node)) {
      uint32_t largest = node + 1;
      for (uint32_t child = largest; child < row.end(node); child = row.end(child)) {
        if (row.sizes[child] > row.sizes[largest]) largest = child;
      }
      visits_.push_back({node, largest, 0});
      node = largest;
    }
    return binding_.word(node_at(row, node));
  }

  Node node_at(const Row& row, uint32_t position) const {
    return {first_node_ + position, row.labels[position]};
  }

  Binding& binding_;
  size_t first_node_ = 0;
  std::vector<Visit> visits_;
  std::vector<Fold> folds_;
};

}  // namespace dtk
