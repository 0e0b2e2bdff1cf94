// The tree kernel that the vectors estimate, computed exactly.
#pragma once

#include <cstddef>
#include <optional>

#include "exact/matching.hpp"
#include "parallel.hpp"
#include "recursion.hpp"

namespace dtk::exact {

struct Trees {
  const Forest& forest;
  const int64_t* word_rows = nullptr;  // each node's row of the word vectors, or a negative number
};

struct OutOfRange {
  size_t row, column;
  double log10;
};

// Fills `gram`, row-major, with the kernel of each row of `a` and each row of `b`; a null `b` means
// `a`. Returns the first entry that a double cannot hold, if there is one.
std::optional<OutOfRange> fill_gram(const Trees& a, const Trees* b, const WordVectors& words,
                                    const Weights& weights, bool normalize, const Job& job,
                                    double* gram);

// The same for the diagonal alone: `values` gets the kernel of row i of `a` and row i of `b`.
std::optional<OutOfRange> fill_pairs(const Trees& a, const Trees* b, const WordVectors& words,
                                     const Weights& weights, bool normalize, const Job& job,
                                     double* values);

}  // namespace dtk::exact
