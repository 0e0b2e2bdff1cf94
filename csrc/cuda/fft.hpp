// Batches of real FFTs of one length, on a few plans.
#pragma once

#include <algorithm>
#include <vector>

#include "cuda/fft_plans.hpp"

namespace dtk::cuda {

// Plans are for powers of two. A count of rows is met by up to three, with spare rows at the end.
inline std::vector<uint32_t> fft_batches(uint32_t count, size_t dim) {
  constexpr uint32_t kSmallestBatch = 8;
  // Transforming this many spare numbers takes less time than launching one more transform.
  constexpr size_t kMostSpareNumbers = 1 << 20;
  std::vector<uint32_t> sizes;
  while (count > 0) {
    uint32_t size = kSmallestBatch;
    while (size < count) size *= 2;
    const bool is_wasteful = (size - count) * dim > kMostSpareNumbers;
    if (is_wasteful && size > kSmallestBatch && sizes.size() < 2) size /= 2;
    sizes.push_back(size);
    count -= std::min(size, count);
  }
  return sizes;
}

inline uint32_t padded_rows(uint32_t count, size_t dim) {
  uint32_t rows = 0;
  for (uint32_t size : fft_batches(count, dim)) rows += size;
  return rows;
}

// Rows of reals and rows of bins lie the same `stride()` reals apart. That is even, so every row
// is aligned as a complex number, which cuFFT demands of reals too.
template <class T>
class Fft {
 public:
  Fft(size_t dim, int device) : dim_(dim), device_(device) {}

  size_t stride() const { return 2 * (dim_ / 2 + 1); }

  // Out of place, on the padded rows. The inverse destroys its input.
  void run(bool inverse, T* in, T* out, uint32_t count, cudaStream_t stream) {
    for (uint32_t size : fft_batches(count, dim_)) {
      const auto plan = plan_for(inverse, size);
      work_.reserve(std::max<size_t>(plan->work_bytes, 1), stream);
      try {
        check(cufftSetStream(plan->handle, stream), "cufftSetStream");
        check(cufftSetWorkArea(plan->handle, work_.as()), "cufftSetWorkArea");
        check(execute(plan->handle, inverse, in, out), "running an FFT");
      } catch (const Error&) {
        failed_.splice(failed_.end(), plans_, plan);
        throw;
      }
      in += size * stride();
      out += size * stride();
    }
  }

  // At the end of a call, when its work is over.
  void give_back_plans() {
    if (!plans_.empty()) SpareFftPlans::of_process().keep(device_, plans_);
  }

 private:
  FftPlans::iterator plan_for(bool inverse, uint32_t batch) {
    const cufftType type =
        sizeof(T) == 4 ? (inverse ? CUFFT_C2R : CUFFT_R2C) : (inverse ? CUFFT_Z2D : CUFFT_D2Z);
    const FftShape shape{type, dim_, stride(), batch};
    if (const auto held = find_plan(plans_, shape); held != plans_.end()) return held;
    if (!SpareFftPlans::of_process().take(device_, shape, plans_)) plans_.emplace_back(shape);
    return std::prev(plans_.end());
  }

  static cufftResult execute(cufftHandle plan, bool inverse, float* in, float* out) {
    return inverse ? cufftExecC2R(plan, reinterpret_cast<cufftComplex*>(in), out)
                   : cufftExecR2C(plan, in, reinterpret_cast<cufftComplex*>(out));
  }
  static cufftResult execute(cufftHandle plan, bool inverse, double* in, double* out) {
    return inverse ? cufftExecZ2D(plan, reinterpret_cast<cufftDoubleComplex*>(in), out)
                   : cufftExecD2Z(plan, in, reinterpret_cast<cufftDoubleComplex*>(out));
  }

  size_t dim_;
  int device_;
  DeviceMemory work_;  // for all plans
  FftPlans plans_;
  FftPlans failed_;  // they may have work queued, and are not to be used again
};

}  // namespace dtk::cuda
