// Merges the occurrences of each fragment in a row, so that repeats can count for less.
#pragma once

#include <cstdint>
#include <vector>

#include "sparse/listing.hpp"

namespace dtk::sparse {

// One thread's working memory. It reads like a Listing with one occurrence of each fragment.
class Tally {
 public:
  explicit Tally(Repeats repeats) : repeats_(repeats) {}

  void count(const Listing& listing);

  const Occurrence* begin() const { return fragments_.data(); }
  const Occurrence* end() const { return begin() + size(); }
  size_t size() const { return fragments_.size(); }
  const std::vector<ExtendedFloat>& weights() const { return weights_; }

  // What is left of the summed weights of a fragment that the row has, from 0 to 1.
  double share_left(uint64_t hash) const;

 private:
  size_t slot_of(uint64_t hash) const;
  double counted(double times) const;

  const Repeats repeats_;
  std::vector<Occurrence> fragments_;
  std::vector<double> times_;  // each fragment's summed weights, over its heaviest occurrence's
  std::vector<ExtendedFloat> weights_;
  std::vector<uint32_t> slots_;  // open addressing: an index into fragments_ + 1, or 0 where free
};

}  // namespace dtk::sparse
