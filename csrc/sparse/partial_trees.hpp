// The listing for the partial tree kernel, where a fragment has any subsequence of a node's
// children.
//
// An occurrence weighs node^nodes · gap^gaps, where each of its leaves counts as a gap too. Its
// *size* is nodes + 2·gaps, so at the default settings it weighs node^size. The floor is
// Rules::largest_size above the size of a lone node, and Rules::cap holds for each child.
#pragma once

#include "sparse/listing.hpp"

namespace dtk::sparse {

class SubsequenceListing final : public Listing {
 public:
  explicit SubsequenceListing(const Rules& rules);

  void list(const Forest& forest, size_t r, WorkerContext& worker) override;
  std::vector<uint32_t> nodes(const Row&, const Occurrence& occurrence) const override {
    return parts(occurrence);
  }

 private:
  static constexpr uint32_t kGapSize = 2, kLoneSize = 1 + kGapSize;
  static constexpr uint32_t kUnlisted = kLoneSize + kMaxSize + 1;

  struct Node {
    uint64_t label_hash, subtree_hash;
    uint32_t subtree_size;  // kUnlisted, if its complete subtree is not listed
    uint32_t first, end;    // its listed fragments in occurrences_, from the smallest
    ExtendedFloat all;      // the squared weight of all its occurrences, listed or not
  };
  struct Shape {
    uint32_t size, gaps;
  };
  // A fragment whose hash is not yet mixed.
  struct Draft {
    uint64_t sum;
    Shape shape;
    uint32_t children, last_child;  // how many it has, and the position of the last among all
    Join join;
  };

  void add_leaf(uint32_t node);
  void add_parent(const Row& row, uint32_t node);
  bool draft(const Row& row, uint32_t node, uint32_t limit, size_t cap);
  ExtendedFloat keep(uint32_t node);

  const Rules rules_;
  const uint32_t floor_;
  const ExtendedFloat node_squared_, gap_squared_;
  std::vector<Shape> shapes_;             // one for each fixed weight, from the smallest
  uint32_t first_shapes_[kUnlisted + 1];  // of each size; the next one has one more gap

  std::vector<Node> nodes_;
  std::vector<Draft> drafts_;
  std::vector<uint32_t> places_;  // one a shape
};

}  // namespace dtk::sparse
