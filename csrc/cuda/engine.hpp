// The CUDA back end: the forward and backward passes and the batched convolution on one device.
// The walker takes the rows that it can, and the others are planned and given to the runner.
#pragma once

#include <cuda_runtime.h>

#include <atomic>
#include <memory>
#include <mutex>

#include "differentiable.hpp"

namespace dtk::cuda {

template <class T>
struct Request;

// A call queues its work on the caller's stream, and waits for it, since it has to report errors.
struct Call {
  Job job;
  cudaStream_t stream;
};

// Word vectors on the host, as they were read.
struct Pretrained {
  const float* vectors = nullptr;
  size_t count = 0, width = 0;
};

template <class T>
struct Destination {
  T* vectors;
  bool is_on_host;
  RowMeasure* measures;  // one a row, on the host; or null
};

// Tables of vectors are on the device unless noted, and their lists of rows are on the host. Calls
// from several threads take turns.
template <class T>
class Engine {
 public:
  Engine(const Settings& settings, int device, size_t budget_bytes);
  ~Engine();

  // As Differentiable::forward. If there are `pretrained` words, their projections take the place
  // of supplied.words, and one that has no direction is hashed.
  std::vector<RowOutOfRange> forward(const Forest& forest, Supplied<T> supplied,
                                     const Pretrained& pretrained, const Call& call,
                                     const Destination<T>& out);

  // Writes each word's projection. Returns whether each has a direction, or else is zero.
  std::vector<bool> project(const Pretrained& words, const Call& call, T* out);

  // As Differentiable::backward, but gradients.terms is one host entry, for the sum over all nodes.
  // So it has no use for holds_norm.
  bool backward(const Forest& forest, const Supplied<T>& supplied, const T* directions,
                const Call& call, const Gradients<T>& gradients);

  // Row i of `out` is row u_rows[i] of `u` ⊗ row v_rows[i] of `v`, also if it is out of range.
  std::vector<RowOutOfRange> bind(const T* u, const int64_t* u_rows, const T* v,
                                  const int64_t* v_rows, size_t count, const Call& call, T* out);

  // How many rows the planner has been given, over all passes so far.
  size_t planned_rows() const { return planned_rows_; }

 private:
  struct Parts;

  template <class Work>
  auto with_parts(const Call& call, Work work);
  template <class MakePlan>
  void run_planned(const Forest& forest, const Supplied<T>& supplied,
                   const std::vector<size_t>& rows, size_t vectors_a_node, Request<T>& request,
                   MakePlan make_plan);

  Settings settings_;
  int device_;
  size_t budget_;
  std::mutex lock_;
  std::unique_ptr<Parts> parts_;
  std::atomic<size_t> planned_rows_ = 0;
};

}  // namespace dtk::cuda
