// Batches of real FFTs of one length, on a few cached plans.
#pragma once

#include <cufft.h>

#include <algorithm>
#include <map>
#include <vector>

#include "cuda/runtime.hpp"

namespace dtk::cuda {

inline void check(cufftResult status, const char* what) {
  if (status == CUFFT_ALLOC_FAILED) throw OutOfMemory(what);
  if (status == CUFFT_SUCCESS) return;
  throw Error(std::string(what) + " failed with cuFFT status " + std::to_string(int(status)));
}

// Rows of reals and rows of bins lie the same `stride()` reals apart. That is even, so every row
// is aligned as a complex number, which cuFFT demands of reals too.
template <class T>
class Fft {
 public:
  explicit Fft(size_t dim) : dim_(dim) {}

  size_t stride() const { return 2 * (dim_ / 2 + 1); }

  // Plans are for powers of two. A count is met by up to three, with spare rows at the end.
  std::vector<uint32_t> batches(uint32_t count) const {
    std::vector<uint32_t> sizes;
    while (count > 0) {
      uint32_t size = kSmallestBatch;
      while (size < count) size *= 2;
      const bool is_wasteful = (size - count) * dim_ > kMostSpareNumbers;
      if (is_wasteful && size > kSmallestBatch && sizes.size() < 2) size /= 2;
      sizes.push_back(size);
      count -= std::min(size, count);
    }
    return sizes;
  }
  uint32_t padded(uint32_t count) const {
    uint32_t rows = 0;
    for (uint32_t size : batches(count)) rows += size;
    return rows;
  }

  // Out of place, on padded(count) rows. The inverse destroys its input.
  void run(bool inverse, T* in, T* out, uint32_t count, cudaStream_t stream) {
    for (uint32_t size : batches(count)) {
      const Transform& plan =
          plans_.try_emplace({inverse, size}, *this, inverse, size).first->second;
      work_.reserve(std::max<size_t>(plan.work_bytes, 1), stream);
      check(cufftSetStream(plan.id, stream), "cufftSetStream");
      check(cufftSetWorkArea(plan.id, work_.as()), "cufftSetWorkArea");
      check(execute(plan.id, inverse, in, out), "running an FFT");
      in += size * stride();
      out += size * stride();
    }
  }

 private:
  static constexpr uint32_t kSmallestBatch = 8;
  // Transforming this many spare numbers takes less time than launching one more transform.
  static constexpr size_t kMostSpareNumbers = 1 << 20;

  struct Handle : Immovable {
    Handle() { check(cufftCreate(&id), "cufftCreate"); }
    ~Handle() {
      const cufftResult status = cufftDestroy(id);
      if (status != CUFFT_SUCCESS) std::fprintf(stderr, "dtk: cufftDestroy gave %d\n", int(status));
    }
    cufftHandle id = 0;
  };

  struct Transform : Handle {
    Transform(const Fft& fft, bool inverse, uint32_t batch) {
      long long length = fft.dim_, reals = fft.stride(), bins = reals / 2;
      long long &in = inverse ? bins : reals, &out = inverse ? reals : bins;
      const cufftType type =
          sizeof(T) == 4 ? (inverse ? CUFFT_C2R : CUFFT_R2C) : (inverse ? CUFFT_Z2D : CUFFT_D2Z);
      check(cufftSetAutoAllocation(this->id, 0), "cufftSetAutoAllocation");  // plans share one area
      check(cufftMakePlanMany64(this->id, 1, &length, &in, 1, in, &out, 1, out, type, batch,
                                &work_bytes),
            "planning an FFT");
    }
    size_t work_bytes = 0;
  };

  static cufftResult execute(cufftHandle plan, bool inverse, float* in, float* out) {
    return inverse ? cufftExecC2R(plan, reinterpret_cast<cufftComplex*>(in), out)
                   : cufftExecR2C(plan, in, reinterpret_cast<cufftComplex*>(out));
  }
  static cufftResult execute(cufftHandle plan, bool inverse, double* in, double* out) {
    return inverse ? cufftExecZ2D(plan, reinterpret_cast<cufftDoubleComplex*>(in), out)
                   : cufftExecD2Z(plan, in, reinterpret_cast<cufftDoubleComplex*>(out));
  }

  size_t dim_;
  DeviceMemory work_;
  std::map<std::pair<bool, uint32_t>, Transform> plans_;
};

}  // namespace dtk::cuda
