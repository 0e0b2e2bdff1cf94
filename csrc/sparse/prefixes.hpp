// Finds every pair of unit vectors whose product reaches a threshold. docs/maths.md has the method.
//
// Fragments that about as many rows have share a *level*, from the rarest up. A vector's *prefix*
// ends with the first level above which less than the threshold is left of its norm. Two vectors
// that reach the threshold share a fragment of both prefixes, so only prefixes are indexed.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "parallel.hpp"

namespace dtk::sparse {

// The most that float32 takes off the cosine of two unit vectors.
constexpr double kRounding = 5e-7;
constexpr size_t kLevels = 128;

// One number of a vector.
struct Entry {
  uint32_t fragment;
  float value;
};

struct Vector {
  Entry *first, *last;
  Entry* begin() const { return first; }
  Entry* end() const { return last; }
  size_t size() const { return size_t(last - first); }
};

struct Vectors {
  std::vector<Vector> all;      // each in the order of the levels, with a norm of at most 1
  std::vector<double> squares;  // each one's squared norm
  std::vector<uint8_t> levels;  // by fragment, in order
  // If it is set, the vectors from here on are compared only with those before it.
  std::optional<size_t> second_corpus;
};

// Two vectors that reach the threshold, with first < second.
struct Link {
  int32_t first, second;
  double score;
};

// The links in order, or none as soon as it is plain that there are more than `most`.
std::optional<std::vector<Link>> links_among(const Vectors& vectors, double threshold, size_t most,
                                             const Job& job);

}  // namespace dtk::sparse
