// An emulated cuFFT: batches of real transforms in one dimension, by its own slow algorithm.
//
// - Null embeddings make the strides and distances count for nothing.
// - Both arrays, the real one too, must be aligned as complex numbers, and must not overlap.
// - The inverse is not normalised, demands real first and middle bins, and destroys its input.
// - The forward transform may read the padding after a row of reals, so that must hold numbers.
// - Rows are not independent: each gets a rounding error's worth of its neighbour.
// - A plan belongs to a device, and without automatic allocation it needs a work area there.
// - A plan takes device memory, and too little of that is an internal error.
#include "cufft.h"

#include <complex>
#include <cstring>
#include <limits>
#include <map>
#include <vector>

#include "device.hpp"

namespace {

using namespace emulator;
using Complex = std::complex<double>;

struct Plan {
  int device = current_device();
  bool allocates = true;
  long long length = 0, batch = 0, in_stride = 1, in_distance = 0, out_stride = 1, out_distance = 0;
  cufftType type = CUFFT_R2C;
  cudaStream_t stream = nullptr;
  void* work = nullptr;
  int64_t own_bytes = 0;

  size_t work_bytes() const { return size_t(length * batch) * 4; }
};

auto& plans = *new std::map<cufftHandle, Plan>;
cufftHandle last_handle = 0;

// Cooley and Tukey's, by the smallest factor. roots[k · step] is the k-th power of the n-th root.
void transform(const Complex* in, Complex* out, size_t n, size_t step,
               const std::vector<Complex>& roots, Complex* column) {
  if (n == 1) return void(*out = *in);
  size_t factor = 2;
  while (n % factor) ++factor;
  const size_t part = n / factor;
  for (size_t j = 0; j < factor; ++j)
    transform(in + j * step, out + j * part, part, step * factor, roots, column);
  for (size_t k = 0; k < part; ++k) {
    for (size_t j = 0; j < factor; ++j) column[j] = out[j * part + k];
    for (size_t bin = k; bin < n; bin += part) {
      out[bin] = 0;
      for (size_t j = 0; j < factor; ++j) out[bin] += column[j] * roots[j * bin % n * step];
    }
  }
}

template <class T>
void run(const Plan& plan, bool inverse, T* in, T* out) {
  const size_t n = size_t(plan.length), bins = n / 2 + 1;
  std::vector<Complex> roots(n), x(n), y(n), column(n), neighbour(n);
  for (size_t k = 0; k < n; ++k)
    roots[k] = std::polar(1.0, (inverse ? 2 : -2) * M_PI * double(k) / double(n));
  if (!plan.allocates) {
    if (!is_on_device(plan.work, plan.work_bytes(), plan.device)) fail("cuFFT has no room to work");
    std::memset(plan.work, 0xFF, plan.work_bytes());
  }
  const size_t in_width = inverse ? 2 : 1, out_width = inverse ? 1 : 2;
  const size_t in_count = inverse ? bins : n, out_count = inverse ? n : bins;
  const size_t in_step = in_width * plan.in_stride, out_step = out_width * plan.out_stride;
  for (long long row = 0; row < plan.batch; ++row) {
    T *from = in + row * plan.in_distance * in_width,
      *to = out + row * plan.out_distance * out_width;
    touch(from, ((in_count - 1) * in_step + in_width) * sizeof(T));
    touch(to, ((out_count - 1) * out_step + out_width) * sizeof(T));
    for (long long k = plan.length; !inverse && k < plan.in_distance; ++k) {
      if (std::isnan(from[k])) fail("cuFFT reads padding that nothing wrote");
    }
    for (size_t k = 0; k < in_count; ++k) {
      T* number = from + k * in_step;
      x[k] = {number[0], inverse ? number[1] : 0};
      if (!inverse) continue;
      if ((k == 0 || 2 * k == n) && number[1] != 0) fail("cuFFT's input is not Hermitian");
      x[(n - k) % n] = std::conj(x[k]);
      number[0] = number[1] = NAN;
    }
    for (size_t k = 0; k < n; ++k) {
      const Complex own = x[k];
      if (row % 2) x[k] += std::numeric_limits<T>::epsilon() / 2.0 * neighbour[k];
      neighbour[k] = own;
    }
    transform(x.data(), y.data(), n, 1, roots, column.data());
    for (size_t k = 0; k < out_count; ++k) {
      to[k * out_step] = T(y[k].real());
      if (!inverse) to[k * out_step + 1] = T(y[k].imag());
    }
  }
}

template <class Change>
cufftResult with_plan(cufftHandle handle, Change change) {
  const ApiCall call;
  if (call.fails) return CUFFT_EXEC_FAILED;
  const auto found = plans.find(handle);
  if (found == plans.end() || found->second.device != current_device()) return CUFFT_INVALID_PLAN;
  return change(found->second) ? CUFFT_SUCCESS : CUFFT_INVALID_VALUE;
}

template <class T>
cufftResult execute(cufftHandle handle, cufftType type, void* in, void* out) {
  return with_plan(handle, [&](const Plan& plan) {
    const bool is_aligned = (uintptr_t(in) | uintptr_t(out)) % (2 * sizeof(T)) == 0;
    if (!plan.length || plan.type != type || !is_aligned || in == out) return false;
    ++controls.transforms;
    const bool inverse = type == CUFFT_C2R || type == CUFFT_Z2D;
    return queue(plan.stream, [=] {
             run(plan, inverse, static_cast<T*>(in), static_cast<T*>(out));
           }) == cudaSuccess;
  });
}

}  // namespace

cufftResult cufftGetVersion(int* version) {
  *version = 0;
  return CUFFT_SUCCESS;
}

cufftResult cufftCreate(cufftHandle* handle) {
  const ApiCall call;
  if (call.fails) return CUFFT_EXEC_FAILED;
  plans[*handle = ++last_handle];
  ++controls.plans;
  ++controls.live_plans;
  return CUFFT_SUCCESS;
}

cufftResult cufftDestroy(cufftHandle handle) {
  const ApiCall call;
  if (plans.count(handle) && plans[handle].device != current_device()) {
    fail("a plan was destroyed from another device");
  }
  --controls.live_plans;
  if (plans.count(handle)) controls.bytes -= plans[handle].own_bytes;
  return plans.erase(handle) ? CUFFT_SUCCESS : CUFFT_INVALID_PLAN;
}

cufftResult cufftSetAutoAllocation(cufftHandle handle, int automatic) {
  return with_plan(handle, [&](Plan& plan) {
    plan.allocates = automatic;
    return plan.length == 0;
  });
}

cufftResult cufftMakePlanMany64(cufftHandle handle, int rank, long long* n, long long* in_embed,
                                long long in_stride, long long in_distance, long long* out_embed,
                                long long out_stride, long long out_distance, cufftType type,
                                long long batch, size_t* work_bytes) {
  if (controls.plan_bytes > controls.memory_limit - controls.bytes) return CUFFT_INTERNAL_ERROR;
  return with_plan(handle, [&](Plan& plan) {
    controls.bytes += plan.own_bytes = controls.plan_bytes;
    if (plan.length || rank != 1 || *n < 1 || batch < 1) return false;
    const bool inverse = type == CUFFT_C2R || type == CUFFT_Z2D;
    plan.length = *n;
    plan.batch = batch;
    plan.type = type;
    plan.in_distance = inverse ? *n / 2 + 1 : *n;
    plan.out_distance = inverse ? *n : *n / 2 + 1;
    *work_bytes = plan.work_bytes();
    if (!in_embed || !out_embed) return true;
    const bool holds_a_row = *in_embed >= plan.in_distance && *out_embed >= plan.out_distance;
    const bool rows_are_apart = out_distance >= plan.out_distance * out_stride;
    std::tie(plan.in_stride, plan.in_distance) = std::pair(in_stride, in_distance);
    std::tie(plan.out_stride, plan.out_distance) = std::pair(out_stride, out_distance);
    return holds_a_row && rows_are_apart;
  });
}

cufftResult cufftSetStream(cufftHandle handle, cudaStream_t stream) {
  return with_plan(handle, [&](Plan& plan) { return plan.stream = stream, true; });
}

cufftResult cufftSetWorkArea(cufftHandle handle, void* area) {
  return with_plan(handle, [&](Plan& plan) { return plan.work = area, plan.length > 0; });
}

cufftResult cufftExecR2C(cufftHandle plan, float* in, cufftComplex* out) {
  return execute<float>(plan, CUFFT_R2C, in, out);
}
cufftResult cufftExecC2R(cufftHandle plan, cufftComplex* in, float* out) {
  return execute<float>(plan, CUFFT_C2R, in, out);
}
cufftResult cufftExecD2Z(cufftHandle plan, double* in, cufftDoubleComplex* out) {
  return execute<double>(plan, CUFFT_D2Z, in, out);
}
cufftResult cufftExecZ2D(cufftHandle plan, cufftDoubleComplex* in, double* out) {
  return execute<double>(plan, CUFFT_Z2D, in, out);
}
