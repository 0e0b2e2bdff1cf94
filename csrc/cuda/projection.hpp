// The kernel that takes pretrained word vectors into an encoder's space. docs/maths.md defines the
// projection, and dtk/encoding/backend.py is the same on the host.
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

// All of these are on the device.
template <class T>
struct Projection {
  uint32_t words, width, dim;
  const SignRow* signs;  // `width` of them
  float* pretrained;     // `width` numbers a word, which get rounded
  int* is_zero;          // for each word, whether it has no direction
  T* out;                // `dim` numbers a word
};

// Queues the kernel, for one word or more, and returns the status of that.
template <class T>
cudaError_t launch_projection(const Projection<T>& projection, cudaStream_t stream);

}  // namespace dtk::cuda
