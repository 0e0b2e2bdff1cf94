// Turns rows of a forest into a plan.
#pragma once

#include "cuda/plan.hpp"
#include "encoder.hpp"

namespace dtk::cuda {

// As in Supplied: either list of rows may be null.
struct Task {
  const Settings& settings;
  const Forest& forest;
  Weights weights;
  const int64_t *label_rows, *word_rows;
  std::vector<uint64_t> keys = label_keys(settings, forest.vocabulary);

  size_t nodes(size_t first, size_t last) const {
    return forest.starts[last] - forest.starts[first];
  }
};

struct Wanted {
  bool labels, words, weights;
};

// Each is for the rows from `first` up to `last`. Equal products are computed once, which shares
// heads, (tag, word) pairs and whole subtrees.
Plan plan_forward(const Task& task, size_t first, size_t last);
Plan plan_backward(const Task& task, Wanted wanted, size_t first, size_t last);

// Row i of kOut is row u_rows[i] of kLabels ⊗ row v_rows[i] of kWords.
Plan plan_products(const int64_t* u_rows, const int64_t* v_rows, size_t first, size_t last);

}  // namespace dtk::cuda
