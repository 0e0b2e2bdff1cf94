// The kernels that take pretrained word vectors into an encoder's space. docs/maths.md defines the
// projection, and dtk/words/projection.py is the same on the host.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

namespace dtk::cuda {

// A row of the matrix of signs, which is never stored.
struct SignRow {
  uint64_t key;  // bit i of its stream is set where coordinate i is -1
  double sum;
};

// What one kernel leaves for the next about a word.
struct WordStatistics {
  static constexpr uint32_t kParts = 32;
  double mean;
  double squares[kParts];
};

// All of these are on the device.
template <class T>
struct Projection {
  uint32_t words, width, dim;
  const SignRow* signs;  // `width` of them
  float* pretrained;     // `width` numbers a word, which get rounded
  WordStatistics* statistics;
  int* is_zero;  // for each word, whether it has no direction
  T* out;        // `dim` numbers a word
};

// Queues the kernels, for one word or more, and returns the status of that.
template <class T>
cudaError_t launch_projection(const Projection<T>& projection, cudaStream_t stream);

}  // namespace dtk::cuda
