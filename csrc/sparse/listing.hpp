// Lists the small fragments of a row. docs/maths.md defines which, and their hashes and weights.
//
// A fragment's weight is a power of the kernel's `node` weight, and that power is its *size*. Going
// up the tree, a node starts with its production and takes on the listed fragments of one child
// after another. The hash is a sum over the children, so each new fragment costs one addition.
#pragma once

#include <cstdint>
#include <vector>

#include "extended_float.hpp"
#include "forest.hpp"
#include "parallel.hpp"
#include "recursion.hpp"

namespace dtk::sparse {

constexpr uint32_t kMaxSize = 32;

// Which fragments are listed, and with what hashes and weights.
struct Rules {
  Weights weights;
  uint64_t seed;
  uint32_t stop_size, word_size;  // what each adds to a fragment's size; an expanded node adds 1
  uint32_t largest_size;          // the floor on weight
  uint32_t cap;                   // the most fragments listed at one node
};

// One place where a fragment occurs.
struct Occurrence {
  uint64_t hash;
  // An index into Listing::weights(): 0 for a lone label, the size of a fragment that is listed as
  // itself, and a higher one for a complete subtree that stands for the rest of its root's.
  uint32_t weight;
  uint32_t recipe;  // see Listing::expanded_nodes
};

// One thread's working memory. It holds the last row listed.
class Listing {
 public:
  explicit Listing(const Rules& rules);

  void list(const Forest& forest, size_t r, WorkerContext& worker);

  const Occurrence* begin() const { return occurrences_.data(); }
  const Occurrence* end() const { return begin() + count_; }
  size_t size() const { return count_; }
  // They leave out the kernel's `scale`.
  const std::vector<ExtendedFloat>& weights() const { return weights_; }

  bool is_lone(const Occurrence& occurrence) const { return occurrence.weight == 0; }
  bool is_rest(const Occurrence& occurrence) const {
    return occurrence.weight > rules_.largest_size;
  }
  // In preorder. For a lone label or a rest, just its root.
  std::vector<uint32_t> expanded_nodes(const Occurrence& occurrence) const;

 private:
  static constexpr uint32_t kUnlisted = kMaxSize + 1;
  struct Node {
    uint64_t label_hash, subtree_hash;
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
  // A recipe is a node's number, for its production. With kJoined it is an index into joins_.
  static constexpr uint32_t kJoined = 1u << 31;
  struct Join {
    uint32_t upper, lower;
  };

  void add_word(Node& word) const;
  void add_tag(uint32_t node);
  void add_phrase(const Row& row, uint32_t node);
  size_t draft(const Row& row, uint32_t node, uint32_t limit);
  double keep(size_t drafts, uint32_t limit);
  void add_rest(uint32_t node, ExtendedFloat all, ExtendedFloat listed);
  void make_room();

  const Rules rules_;
  const ExtendedFloat node_squared_, stop_squared_, word_squared_;
  std::vector<ExtendedFloat> weights_;
  double decays_[kMaxSize + 1];  // the powers of node²

  std::vector<Node> nodes_;
  std::vector<Occurrence> occurrences_;
  std::vector<Join> joins_;
  size_t count_ = 0, join_count_ = 0;  // how much of those two is in use
  std::vector<Draft> drafts_, offers_;
};

}  // namespace dtk::sparse
