// The listing for kernels whose fragments have all of a node's children or none.
//
// A fragment's weight is a power of the kernel's `node` weight. That power is its *size*, and the
// index of its weight. A lone label has the index 0.
#pragma once

#include "sparse/listing.hpp"

namespace dtk::sparse {

class ProductionListing final : public Listing {
 public:
  explicit ProductionListing(const Rules& rules);

  void list(const Forest& forest, size_t r, WorkerContext& worker) override;
  std::vector<uint32_t> nodes(const Row& row, const Occurrence& occurrence) const override;

 private:
  static constexpr uint32_t kUnlisted = kMaxSize + 1;
  struct Node {
    uint64_t label_hash, subtree_hash;
    uint64_t bare_term;  // what its bare label adds to the sum of its parent's fragments
    uint32_t bare_size;
    uint32_t subtree_size;  // kUnlisted, if its complete subtree is not listed
    uint32_t first, end;    // its listed fragments in occurrences_, from the smallest
    ExtendedFloat offered;  // the squared weight of all that its parent can hold of it
  };
  // A fragment whose hash is not yet mixed, or the change that a child's fragment makes to one.
  struct Draft {
    uint64_t sum;
    uint32_t size, recipe;
  };

  void add_word(Node& word) const;
  void add_tag(uint32_t node);
  void add_phrase(const Row& row, uint32_t node);
  size_t draft(const Row& row, uint32_t node, uint32_t limit);
  double keep(size_t drafts, uint32_t limit);
  void add_rest(uint32_t node, ExtendedFloat all, ExtendedFloat listed);

  const Rules rules_;
  const ExtendedFloat node_squared_, stop_squared_, word_squared_;
  const ExtendedFloat tag_all_, tag_offered_;  // the same for every node above one word
  double decays_[kMaxSize + 1];                // the powers of node²

  std::vector<Node> nodes_;
  std::vector<Draft> drafts_, offers_;
};

}  // namespace dtk::sparse
