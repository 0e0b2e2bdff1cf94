// Turns rows of a forest into a plan.
#pragma once

#include "differentiable.hpp"
#include "plan/plan.hpp"

namespace dtk::plan {

// How the plan will be run.
enum class Running {
  // On a CPU thread. Few values are alive at once, and each node has derivatives of its own.
  kInOrder,
  // On a GPU. Equal steps are recorded once, which shares (tag, word) pairs and whole subtrees.
  // So derivatives by the weights are right only as sums over all nodes.
  kInWaves,
};

struct Task {
  Running running;
  const Settings& settings;
  const Forest& forest;
  const std::vector<uint64_t>& keys;  // one a label
  Weights weights;
  const int64_t *label_rows, *word_rows;  // as in Supplied: either may be null
  const size_t* rows = nullptr;           // those of the forest that it is for, if not all

  size_t row(size_t i) const { return rows ? rows[i] : i; }
  size_t nodes(size_t first, size_t last) const {
    size_t count = 0;
    for (size_t i = first; i < last; ++i) count += forest.row(row(i)).nodes;
    return count;
  }
};

template <class T>
Task task_for(Running running, const Settings& settings, const Forest& forest,
              const std::vector<uint64_t>& keys, const Supplied<T>& supplied) {
  return {running,           settings, forest, keys, supplied.weights, supplied.label_rows,
          supplied.word_rows};
}

// As in Gradients.
struct Wanted {
  bool labels, words, weights;
  bool holds_norm = false;
};

// Each is for the task's rows from `first` up to `last`. The plan may lie in the arena.
Plan plan_forward(const Task& task, size_t first, size_t last, Arena* arena = nullptr);
Plan plan_backward(const Task& task, Wanted wanted, size_t first, size_t last,
                   Arena* arena = nullptr);

// Row i of kOut is row u_rows[i] of kLabels ⊗ row v_rows[i] of kWords. It is run in waves.
Plan plan_products(const int64_t* u_rows, const int64_t* v_rows, size_t first, size_t last,
                   Arena* arena);

}  // namespace dtk::plan
