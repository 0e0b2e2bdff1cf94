// The kernels that run a plan, and the form in which they read it.
//
// A value is 2^shift times the numbers in its slot. Whoever writes it also notes the exponent of
// its largest number, so that readers can bring it near 1. Scaling by powers of two changes no bit,
// and a maximum does not depend on the order of the threads.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#include "plan/plan.hpp"

namespace dtk::cuda {

using namespace plan;

// All zeros until the value is written, and after that too if it is a vector of zeros.
struct Scale {
  int64_t shift;
  int peak;  // the exponent, plus kPeakBias; or kNotFinite
};
constexpr int kPeakBias = 2048, kNotFinite = 2 * kPeakBias;

// mantissa · 2^exponent times a value or a hashed label.
template <class T>
struct DeviceTerm {
  const T* data;  // null for a spectral label, whose signs are drawn from:
  uint64_t key;
  T mantissa;
  int exponent;
  uint32_t value;  // or kNone
};

// A dot product is 2^shift times the sum of the parts.
constexpr uint32_t kDotParts = 32;
struct Dot {
  double parts[kDotParts];
  int64_t shift;
};

struct Status {
  double log10_norm;      // NaN if a number was not finite
  double constant_share;  // only if the context has `sums`
  bool failed;
};

template <class T>
struct DeviceOp {
  Sum a, b;
  T* out;
  const T* in;
  uint32_t value;
  uint32_t slot;  // of its dot or its status
  uint32_t
      inputs[2];  // the slots of its dots; for a convolution, the rows of its operands' spectra
  Mode mode;
};

// An operand of a convolution, and which order to gather it in.
struct Staged {
  Sum sum;
  uint32_t order;
};

// The orders are tables of `dim` coordinates. For the spectral method, order 2·mode + i has the
// real part of each bin of operand i. For convolution they are these:
enum Order : uint32_t { kFirst, kSecond, kReversed, kResult /* + mode */, kOrders = 6 };

template <class T>
struct Context {
  uint32_t dim;
  size_t stride;   // between the rows of the two staging arrays, in reals
  T label_size;    // 1/√dim
  int label_peak;  // about the exponent of a hashed label's largest number
  bool normalize;
  bool zeroes_failures;  // or else an output that is out of range becomes inf, or vanishes
  const uint32_t* orders;
  const DeviceTerm<T>* terms;
  Scale* scales;  // one an operation
  Dot* dots;
  double* sums;  // null, or for each dot the kDotParts parts of the sum of its first operand
  Status* statuses;
  int* overflow;  // set by kAddTo
};

// The oldest compute capability that the kernels were built for, such as 75.
int oldest_architecture();

// Each queues one kernel on the stream, and returns the status of that.
template <class T>
struct Kernels {
  using Ops = const DeviceOp<T>*;

  // For products, the spectral method's.
  static cudaError_t run(Kind kind, const Context<T>& c, Ops ops, uint32_t count,
                         cudaStream_t stream);

  // The steps of a convolution around its FFTs. Those with `padded` fill the spare rows with zeros.
  static cudaError_t gather(const Context<T>& c, const Staged* operands, uint32_t count,
                            uint32_t padded, T* reals, cudaStream_t stream);
  static cudaError_t multiply(const Context<T>& c, Ops ops, uint32_t count, uint32_t padded,
                              const T* spectra, T* products, cudaStream_t stream);
  static cudaError_t keep(const Context<T>& c, Ops ops, uint32_t count, const T* reals,
                          cudaStream_t stream);
};

}  // namespace dtk::cuda
