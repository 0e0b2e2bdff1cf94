// One call's arrays, and what it has found. The walker and the runner both work on it.
#pragma once

#include <cmath>
#include <numeric>
#include <vector>

#include "cuda/crew.hpp"
#include "cuda/engine.hpp"
#include "cuda/kernels.hpp"
#include "cuda/runtime.hpp"

namespace dtk::cuda {

// The caller's arrays on the device. kOut is null if it is on the host.
template <class T>
struct Tables {
  const T* inputs[kOfLabels] = {};
  T* outputs[kTables] = {};
};

template <class T>
struct Request {
  const Call& call;
  Tables<T> tables;
  T* host_out = nullptr;  // in place of tables.outputs[kOut]
  RowMeasure* measures = nullptr;
  bool zeroes_failures = true;

  std::vector<RowOutOfRange> failures = {};
  double of_weights[4] = {};
  bool overflowed = false;

  // By the logarithm of the weight.
  void add_derivative(Weight weight, double value) {
    overflowed |= !std::isfinite(value);
    of_weights[size_t(weight)] += value;
  }
};

inline std::vector<size_t> all_rows(size_t count) {
  std::vector<size_t> rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

}  // namespace dtk::cuda
