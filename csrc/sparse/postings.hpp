// An inverted index of fragments, keyed by their whole hashes: building it, and searching it.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "sparse/listing.hpp"

namespace dtk::sparse {

// One number of a row's unit vector.
struct Posting {
  uint64_t hash;
  int32_t row;
  float value;
};

// The unit vectors of a forest's rows, in the order of the rows. A row has each fragment once.
std::vector<Posting> unit_vectors(const Forest& forest, const Rules& rules, const Job& job);

// Hands `take` the unit vectors of some rows, in blocks of consecutive ones, on the job's threads
// and in any order. A posting's row is an index into `rows`.
void for_each_block(const Forest& forest, const std::vector<size_t>& rows, const Rules& rules,
                    const Job& job, const std::function<void(const std::vector<Posting>&)>& take);

// Gathers postings by their hashes. It holds them in parts, and frees each as it is written out, so
// that the index takes little more memory than the postings did.
class Inverter {
 public:
  explicit Inverter(const Rules& rules) : rules_(rules) {}

  // Its rows follow those that were added before.
  void add(const Forest& forest, const Job& job);
  // Once, after the last `add`. Returns the number of distinct fragments.
  size_t sort(const Job& job);
  size_t size() const { return size_; }
  // After `sort`. Fragment i has hashes[i], and its rows and values from starts[i] on.
  void move_to(uint64_t* hashes, int64_t* starts, int32_t* rows, float* values);

 private:
  static constexpr unsigned kPartBits = 5;  // the highest of a hash

  const Rules rules_;
  std::array<std::vector<Posting>, 1 << kPartBits> parts_;
  size_t rows_ = 0, size_ = 0;
};

// The index of `hash` among `count` sorted ones, or -1.
int64_t index_of(uint64_t hash, const uint64_t* sorted, size_t count);

// The three arrays of the CSR format. Line i has indices and values from starts[i] on.
template <class Index, class Value>
struct Lines {
  const int64_t* starts;
  const Index* indices;
  const Value* values;
  size_t count, size;  // of lines, and of indices
};

// Multiplies each query, a line of fragments, by the postings, a line of rows for each fragment.
// Fills `k` of the scores and rows for each query, from the best, with equal scores in the rows'
// order. Throws std::invalid_argument if it meets postings that are damaged.
void best_rows(const Lines<int64_t, double>& queries, const Lines<int32_t, float>& postings,
               size_t row_count, size_t k, const Job& job, double* scores, int64_t* rows);

}  // namespace dtk::sparse
