// Finds every pair of rows whose cosine reaches a threshold. docs/maths.md has the method.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "flat_map.hpp"
#include "sparse/listing.hpp"

namespace dtk::sparse {

// The most that float32 takes off the cosine of two unit vectors.
constexpr double kRounding = 5e-7;

// Two kinds of row that reach the threshold, with first < second.
struct Link {
  int32_t first, second;
  double score;
};

// One number of a unit vector.
struct Entry {
  uint32_t fragment;
  float value;
};

struct Vector {
  Entry *first, *last;
  Entry* begin() const { return first; }
  Entry* end() const { return last; }
};

// Gathers a corpus, or two that are to be compared with each other. Equal rows of one corpus are
// one *kind*, which has one vector. Each row with no fragments is a kind of its own.
class Join {
 public:
  explicit Join(const Rules& rules);
  ~Join();

  // Its rows follow those that were added before.
  void add(const Forest& forest, const Job& job);
  // The rows that are added from now on are compared only with the earlier ones.
  void start_second_corpus();
  // Each row's kind. Kinds are numbered in the order of their first rows.
  const std::vector<int32_t>& kinds() const { return kinds_; }

  // Once, after the last `add`. It multiplies each fragment by its IDF, if `has_idf`.
  void weigh(bool has_idf, const Job& job);
  // After `weigh`. The links in order, or none as soon as it is plain that there are over `most`.
  std::optional<std::vector<Link>> links(double threshold, size_t most, const Job& job) const;

 private:
  class Numbering;

  const Rules rules_;
  std::unique_ptr<Numbering> numbering_;
  FlatMap<int32_t> kind_of_hash_;
  std::vector<int32_t> kinds_;
  std::optional<size_t> second_corpus_;      // its first kind
  std::vector<std::vector<Entry>> storage_;  // of vectors_
  std::vector<Vector> vectors_;              // by kind. After `weigh`, only what rows can share.
  std::vector<uint8_t> levels_;              // by fragment: higher for one that more rows have
};

// Goes through the kinds in order, and keeps each that has no link to a kept one. The links must be
// sorted by `firsts`.
void keep_unlike(const int32_t* firsts, const int32_t* seconds, size_t links, bool* is_kept);

}  // namespace dtk::sparse
