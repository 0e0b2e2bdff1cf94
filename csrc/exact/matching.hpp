// Which nodes match, and how well. Two nodes match if they are of one *kind*. Each label is a kind,
// and all the words that have a vector are one more: they match by the cosine of their vectors.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "forest.hpp"
#include "hash.hpp"

namespace dtk::exact {

constexpr uint32_t kNone = UINT32_MAX;
constexpr uint32_t kHasVector = 0;  // the first kind

// Each has unit length.
struct WordVectors {
  const double* data = nullptr;
  size_t rows = 0, width = 0;
};

// One row of a forest, with what its nodes are matched by.
struct Sample {
  Row row;
  const uint32_t* label_kinds;  // by the forest's label ids
  const int64_t* word_rows;     // by this row's nodes; null if no word has a vector

  uint32_t kind(uint32_t node) const {
    return word_rows && word_rows[node] >= 0 ? kHasVector : label_kinds[row.labels[node]];
  }
};

// How well two nodes of one kind match, if no word has a vector.
struct Equality {
  explicit Equality(const WordVectors&) {}
  double operator()(const Sample&, uint32_t, const Sample&, uint32_t) const { return 1; }
  static constexpr bool kIsAlwaysOne = true;
};

// The same if some have. Each thread has one, which remembers the pairs of words that it met last.
class Cosine {
 public:
  explicit Cosine(const WordVectors& words) : words_(words) {
    size_t size = 1;
    while (size < std::min(words.rows * words.rows, kMostRemembered)) size *= 2;
    remembered_.resize(size);
  }

  double operator()(const Sample& a, uint32_t m, const Sample& b, uint32_t n) {
    if (a.word_rows[m] < 0) return 1;
    const size_t u = size_t(a.word_rows[m]), v = size_t(b.word_rows[n]);
    const uint64_t pair = u * words_.rows + v;
    Entry& entry = remembered_[mix(pair) & (remembered_.size() - 1)];
    if (entry.pair != pair) entry = {pair, dot(vector(u), vector(v))};
    return entry.cosine;
  }
  static constexpr bool kIsAlwaysOne = false;

 private:
  static constexpr size_t kMostRemembered = 1 << 16;
  struct Entry {
    uint64_t pair = UINT64_MAX;
    double cosine = 0;
  };

  const double* vector(size_t row) const { return words_.data + row * words_.width; }

  double dot(const double* u, const double* v) const {
    constexpr size_t kLanes = 8;  // sums that do not wait for each other
    const size_t whole = words_.width / kLanes * kLanes;
    double sums[kLanes] = {};
    for (size_t i = 0; i < whole; i += kLanes) {
      for (size_t lane = 0; lane < kLanes; ++lane) sums[lane] += u[i + lane] * v[i + lane];
    }
    const double rest = std::inner_product(u + whole, u + words_.width, v + whole, 0.0);
    return std::accumulate(sums, sums + kLanes, rest);
  }

  const WordVectors words_;
  std::vector<Entry> remembered_;
};

}  // namespace dtk::exact
