// Lists the small fragments of a row. docs/maths.md defines which, and their hashes and weights.
//
// Going up the tree, a node takes on the listed fragments of one child after another. The hash is a
// sum over the children, so each new fragment costs one addition.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "extended_float.hpp"
#include "forest.hpp"
#include "parallel.hpp"
#include "recursion.hpp"

namespace dtk::sparse {

constexpr uint32_t kMaxSize = 32;

// What a fragment weighs in a row whose occurrences of it add up to n times the heaviest one: that
// occurrence's weight times n, times 1, or times 1 + ln n.
enum class Repeats { kSum, kOnce, kLogarithm };

// Which fragments are listed, and with what hashes and weights. SubsequenceListing says what the
// numbers are to the partial tree kernel.
struct Rules {
  Weights weights;
  uint64_t seed;
  uint32_t stop_size, word_size;    // what each adds to a fragment's size; an expanded node adds 1
  uint32_t largest_size;            // the floor on weight
  uint32_t cap;                     // the most fragments listed at one node
  Repeats repeats = Repeats::kSum;  // for vectors; a listing has every occurrence
};

// One place where a fragment occurs.
struct Occurrence {
  uint64_t hash;
  uint32_t weight;  // an index into Listing::weights()
  uint32_t recipe;  // see Listing::parts
};

// One thread's working memory. It holds the last row listed.
class Listing {
 public:
  static std::unique_ptr<Listing> of(const Rules& rules);
  virtual ~Listing() = default;

  virtual void list(const Forest& forest, size_t r, WorkerContext& worker) = 0;

  const Occurrence* begin() const { return occurrences_.data(); }
  const Occurrence* end() const { return begin() + count_; }
  size_t size() const { return count_; }
  // They leave out the kernel's `scale`.
  const std::vector<ExtendedFloat>& weights() const { return weights_; }

  // Whether it is a complete subtree that stands for its root's unlisted fragments.
  bool is_rest(const Occurrence& occurrence) const { return occurrence.weight >= fixed_weights_; }
  // The nodes that it holds, in preorder. For a rest, just its root.
  virtual std::vector<uint32_t> nodes(const Row& row, const Occurrence& occurrence) const = 0;

 protected:
  // A recipe is a node's number. With kJoined it is an index into joins_.
  static constexpr uint32_t kJoined = 1u << 31;
  struct Join {
    uint32_t upper, lower;
  };

  static ExtendedFloat squared(ExtendedFloat weight) { return weight * weight; }

  void start_row() {
    count_ = join_count_ = 0;
    weights_.resize(fixed_weights_);
  }
  // For `most` more occurrences and joins.
  void make_room(size_t most) {
    if (count_ + most > occurrences_.size()) grow(most);
  }
  // `all` and `listed` are squared weights.
  void add_rest(uint32_t node, uint64_t subtree_hash, ExtendedFloat all, ExtendedFloat listed) {
    const double share = 1 - ratio(listed, all);
    if (share <= 0) return;  // at a tiny decay, the rest is lost in rounding
    occurrences_[count_++] = {subtree_hash, uint32_t(weights_.size()), node};
    weights_.push_back(sqrt(all * share));
  }
  // The nodes that were joined to make it, in preorder.
  std::vector<uint32_t> parts(const Occurrence& occurrence) const;

  std::vector<ExtendedFloat> weights_;  // those that all rows share, and then one for each rest
  uint32_t fixed_weights_ = 0;
  std::vector<Occurrence> occurrences_;
  std::vector<Join> joins_;
  size_t count_ = 0, join_count_ = 0;  // how much of those two is in use

 private:
  void grow(size_t most);
};

}  // namespace dtk::sparse
