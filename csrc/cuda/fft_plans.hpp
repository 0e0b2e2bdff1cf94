// cuFFT's plans. They are slow to make, so the process keeps them for any encoder's next call.
#pragma once

#include <cufft.h>
#include <unistd.h>

#include <algorithm>
#include <list>
#include <map>
#include <tuple>

#include "cuda/runtime.hpp"
#include "parallel.hpp"

namespace dtk::cuda {

inline void check(cufftResult status, const char* what) {
  if (status == CUFFT_ALLOC_FAILED) throw OutOfMemory(what);
  if (status == CUFFT_SUCCESS) return;
  throw Error(std::string(what) + " failed with cuFFT status " + std::to_string(int(status)));
}

// When cuFFT plans, it reports low memory as an internal error too.
inline void check_planning(cufftResult status) {
  if (status == CUFFT_INTERNAL_ERROR) {
    throw OutOfMemory("planning an FFT gave CUFFT_INTERNAL_ERROR, so it probably");
  }
  check(status, "planning an FFT");
}

struct FftShape {
  cufftType type;
  size_t length;
  size_t stride;  // between rows of reals and between rows of bins alike, in reals
  uint32_t batch;

  bool operator==(const FftShape& other) const {
    return std::tie(type, length, stride, batch) ==
           std::tie(other.type, other.length, other.stride, other.batch);
  }
};

class FftHandle : Immovable {
 public:
  FftHandle() { check_planning(cufftCreate(&id_)); }
  ~FftHandle() {
    const cufftResult status = cufftDestroy(id_);
    if (status != CUFFT_SUCCESS) std::fprintf(stderr, "dtk: cufftDestroy gave %d\n", int(status));
  }
  operator cufftHandle() const { return id_; }

 private:
  cufftHandle id_ = 0;
};

// For the current device. Whoever runs it first gives it a stream and a work area.
struct FftPlan {
  explicit FftPlan(const FftShape& shape) : shape(shape) {
    const bool inverse = shape.type == CUFFT_C2R || shape.type == CUFFT_Z2D;
    long long length = shape.length, reals = shape.stride, bins = reals / 2;
    long long &in = inverse ? bins : reals, &out = inverse ? reals : bins;
    check(cufftSetAutoAllocation(handle, 0), "cufftSetAutoAllocation");
    check_planning(cufftMakePlanMany64(handle, 1, &length, &in, 1, in, &out, 1, out, shape.type,
                                       shape.batch, &work_bytes));
  }

  const FftShape shape;
  FftHandle handle;
  size_t work_bytes = 0;
};

using FftPlans = std::list<FftPlan>;

inline FftPlans::iterator find_plan(FftPlans& plans, const FftShape& shape) {
  return std::find_if(plans.begin(), plans.end(),
                      [&](const FftPlan& plan) { return plan.shape == shape; });
}

// The plans that no call is using. A call takes out those that it needs, so that no two threads or
// streams ever share one. In each function, `device` is the current one.
class SpareFftPlans {
 public:
  // Never destroyed: at exit, cuFFT may be gone first.
  static SpareFftPlans& of_process() {
    static SpareFftPlans* const only = new SpareFftPlans;
    return *only;
  }

  // Moves a plan of that shape to the end of `to`, if there is one.
  bool take(int device, const FftShape& shape, FftPlans& to) {
    const std::lock_guard guard(lock_);
    FftPlans& spare = on(device);
    const auto found = find_plan(spare, shape);
    if (found == spare.end()) return false;
    to.splice(to.end(), spare, found);
    return true;
  }

  // Empties `plans`, whose work must be over. Those that have lain here longest make room.
  void keep(int device, FftPlans& plans) {
    FftPlans destroyed;  // after the lock is released
    const std::lock_guard guard(lock_);
    FftPlans& spare = on(device);
    spare.splice(spare.end(), plans);
    while (spare.size() > kMostOnADevice) destroyed.splice(destroyed.end(), spare, spare.begin());
  }

  // Each holds some device memory of its own.
  void destroy_all(int device) {
    FftPlans destroyed;
    const std::lock_guard guard(lock_);
    destroyed.swap(on(device));
  }

 private:
  // One dim takes about 20.
  static constexpr size_t kMostOnADevice = 64;

  // A forked child can neither use nor destroy its parent's.
  FftPlans& on(int device) { return plans_[{getpid(), device}]; }

  ForkSafeMutex lock_;
  std::map<std::pair<pid_t, int>, FftPlans> plans_;
};

}  // namespace dtk::cuda
