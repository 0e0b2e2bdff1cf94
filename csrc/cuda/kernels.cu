// Block (x, y) works on tile y of operation x. Neighbouring threads write neighbouring numbers.
#include <algorithm>
#include <cmath>

#include "cuda/block.hpp"
#include "cuda/kernels.hpp"
#include "hash.hpp"

namespace dtk::cuda {
namespace {

constexpr uint32_t kThreads = 128;
// Numbers for each thread, over which it spreads the cost of reading a term.
constexpr int kEach = 8;
// Terms that a thread reads at once: of a product's operand, and of a long sum.
constexpr int kOperandRun = 1, kLongRun = 4;
constexpr int64_t kZeroShift = INT64_MIN / 4;

template <class T>
struct Limits {
  static constexpr int kMaxExponent = sizeof(T) == 4 ? 127 : 1023;
};

// Where this thread's k-th of `each` numbers lies.
__device__ uint32_t place(int k, int each = kEach) {
  return (blockIdx.y * uint32_t(each) + uint32_t(k)) * kThreads + threadIdx.x;
}
__device__ bool is_first_thread() { return blockIdx.y == 0 && threadIdx.x == 0; }

template <class T>
__device__ T shifted(T x, int64_t shift) {
  const int exponent = int(shift < -4096 ? -4096 : shift > 4096 ? 4096 : shift);
  if constexpr (sizeof(T) == 4) {
    return ldexpf(x, exponent);
  } else {
    return ldexp(x, exponent);
  }
}

// A run of a sum's terms, with their scales. A read of device memory takes far longer than the
// arithmetic on it, so a thread starts all the reads for a run before it uses any of them.
template <class T, int kLength>
struct TermRun {
  __device__ TermRun(const Context<T>& c, Sum sum, uint32_t start) : count(sum.count - start) {
#pragma unroll
    for (int j = 0; j < kLength; ++j) terms[j] = c.terms[sum.first + start + (has(j) ? j : 0)];
#pragma unroll
    for (int j = 0; j < kLength; ++j) {
      scales[j] =
          terms[j].value == kNone ? Scale{0, c.label_peak + kPeakBias} : c.scales[terms[j].value];
    }
  }
  // Places past the end of the sum repeat the first term of the run.
  __device__ bool has(int j) const { return uint32_t(j) < count; }

  uint32_t count;
  DeviceTerm<T> terms[kLength];
  Scale scales[kLength];
};

// The exponent of a term's largest number, or about that for a label.
template <class T>
__device__ int64_t size_of(const DeviceTerm<T>& term, Scale scale) {
  if (scale.peak == 0) return kZeroShift;
  const int peak = scale.peak == kNotFinite ? 0 : scale.peak - kPeakBias;
  const int lowest = 8 - Limits<T>::kMaxExponent;  // whose inverse T still holds
  return term.exponent + scale.shift + (peak < lowest ? lowest : peak);
}

template <int kRun = kOperandRun, class T>
__device__ int64_t shift_of(const Context<T>& c, Sum sum) {
  int64_t shift = kZeroShift;
  for (uint32_t start = 0; start < sum.count; start += kRun) {
    const TermRun<T, kRun> run(c, sum, start);
#pragma unroll
    for (int j = 0; j < kRun; ++j) {
      const int64_t size = size_of(run.terms[j], run.scales[j]);
      shift = size > shift ? size : shift;
    }
  }
  return shift == kZeroShift ? 0 : shift;
}

// cuFFT may transform two rows of a batch as one, and each then has a little of the other. So a
// convolution of zeros, or of what is not finite, gets its result without it.
enum Contents { kZeros, kNumbers, kPoison };

template <class T>
__device__ Contents contents_of(const Context<T>& c, Sum sum) {
  Contents contents = kZeros;
  for (uint32_t i = 0; i < sum.count; ++i) {
    const uint32_t value = c.terms[sum.first + i].value;
    const int peak = value == kNone ? kPeakBias : c.scales[value].peak;
    if (peak == kNotFinite) return kPoison;
    if (peak != 0) contents = kNumbers;
  }
  return contents;
}

// A spectral label at these coordinates.
template <class T>
__device__ void draw_signs(const Context<T>& c, uint64_t key, const uint32_t (&at)[kEach],
                           T (&x)[kEach]) {
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    const T size = at[k] < c.dim ? c.label_size : 0;
    x[k] = stream_bit(key, at[k]) ? -size : size;
  }
}

// The sum at these coordinates, over 2^shift. It is zero at a coordinate that is past the end.
template <int kRun = kOperandRun, class T>
__device__ void evaluate(const Context<T>& c, Sum sum, int64_t shift, const uint32_t (&at)[kEach],
                         T (&x)[kEach]) {
#pragma unroll
  for (int k = 0; k < kEach; ++k) x[k] = 0;
  for (uint32_t start = 0; start < sum.count; start += kRun) {
    const TermRun<T, kRun> run(c, sum, start);
    T numbers[kRun][kEach];
#pragma unroll
    for (int j = 0; j < kRun; ++j) {
      const T* data = run.has(j) ? run.terms[j].data : nullptr;
#pragma unroll
      for (int k = 0; k < kEach; ++k) numbers[j][k] = data && at[k] < c.dim ? data[at[k]] : 0;
    }
#pragma unroll
    for (int j = 0; j < kRun; ++j) {
      const DeviceTerm<T>& term = run.terms[j];
      if (!run.has(j) || run.scales[j].peak == 0) continue;
      if (!term.data) draw_signs(c, term.key, at, numbers[j]);
      const T factor = shifted(term.mantissa, term.exponent + run.scales[j].shift - shift);
#pragma unroll
      for (int k = 0; k < kEach; ++k) x[k] += factor * numbers[j][k];
    }
  }
}

__device__ void own_places(uint32_t (&at)[kEach]) {
#pragma unroll
  for (int k = 0; k < kEach; ++k) at[k] = place(k);
}

template <class T>
__device__ void write_value(const Context<T>& c, const DeviceOp<T>& op, int64_t shift,
                            const uint32_t (&at)[kEach], const T (&x)[kEach]) {
  T largest = 0;
  bool finite = true;
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    if (at[k] >= c.dim) continue;
    op.out[at[k]] = x[k];
    const T size = x[k] < 0 ? -x[k] : x[k];
    largest = size > largest ? size : largest;
    finite &= bool(isfinite(x[k]));
  }
  if (!finite || largest > 0) {
    const int exponent = sizeof(T) == 4 ? ilogbf(float(largest)) : ilogb(double(largest));
    atomicMax(&c.scales[op.value].peak, finite ? exponent + kPeakBias : kNotFinite);
  }
  if (is_first_thread()) c.scales[op.value].shift = shift;
}

__device__ double sum_parts(const double* parts) {
  double sum = 0;
  for (uint32_t part = 0; part < kDotParts; ++part) sum += parts[part];
  return sum;
}
__device__ double sum_parts(const Dot& dot) { return sum_parts(dot.parts); }

template <class T>
__global__ void load_kernel(Context<T> c, const DeviceOp<T>* ops) {
  const DeviceOp<T> op = ops[blockIdx.x];
  uint32_t at[kEach];
  T x[kEach];
  own_places(at);
#pragma unroll
  for (int k = 0; k < kEach; ++k) x[k] = at[k] < c.dim ? op.in[at[k]] : 0;
  write_value(c, op, 0, at, x);
}

template <class T>
__global__ void sum_kernel(Context<T> c, const DeviceOp<T>* ops) {
  const DeviceOp<T> op = ops[blockIdx.x];
  const int64_t shift = shift_of<2 * kLongRun>(c, op.a);
  uint32_t at[kEach];
  T x[kEach];
  own_places(at);
  evaluate<kLongRun>(c, op.a, shift, at, x);
  write_value(c, op, shift, at, x);
}

// A thread has kEach / 2 bins. A bin's imaginary part lies 8 after its real part.
template <class T>
__global__ void spectral_kernel(Context<T> c, const DeviceOp<T>* ops) {
  const DeviceOp<T> op = ops[blockIdx.x];
  const Sum sums[2] = {op.a, op.b};
  uint32_t at[kEach];
  T x[2][kEach];
  int64_t shift = 0;
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const uint32_t* order = c.orders + size_t(2 * op.mode + side) * c.dim;
#pragma unroll
    for (int k = 0; k < kEach; k += 2) {
      const uint32_t bin = place(k / 2, kEach / 2);
      at[k] = bin < c.dim / 2 ? order[bin] : c.dim;
      at[k + 1] = at[k] + 8;
    }
    const int64_t own = shift_of(c, sums[side]);
    evaluate(c, sums[side], own, at, x[side]);
    shift += own;
  }
  const T gain = T(0.70710678118654752440) / c.label_size;
#pragma unroll
  for (int k = 0; k < kEach; k += 2) {
    const uint32_t bin = place(k / 2, kEach / 2);
    const T real = x[1][k], imaginary = op.mode == kBind ? x[1][k + 1] : -x[1][k + 1];
    x[1][k] = gain * (x[0][k] * real - x[0][k + 1] * imaginary);
    x[1][k + 1] = gain * (x[0][k] * imaginary + x[0][k + 1] * real);
    at[k] = bin / 8 * 16 + bin % 8;
    at[k + 1] = at[k] + 8;
  }
  write_value(c, op, shift, at, x[1]);
}

// One warp a dot product. Its reader adds up the parts, in order.
template <class T>
__global__ void dot_kernel(Context<T> c, const DeviceOp<T>* ops) {
  const DeviceOp<T> op = ops[blockIdx.x];
  const int64_t a_shift = shift_of(c, op.a), b_shift = shift_of(c, op.b);
  double part = 0, part_of_a = 0;
  for (uint32_t start = threadIdx.x; start < c.dim; start += kEach * kDotParts) {
    uint32_t at[kEach];
    T a[kEach], b[kEach], sum = 0, sum_of_a = 0;
#pragma unroll
    for (int k = 0; k < kEach; ++k) at[k] = start + uint32_t(k) * kDotParts;
    evaluate(c, op.a, a_shift, at, a);
    evaluate(c, op.b, b_shift, at, b);
#pragma unroll
    for (int k = 0; k < kEach; ++k) {
      sum += a[k] * b[k];
      sum_of_a += a[k];
    }
    part += sum;
    part_of_a += sum_of_a;
  }
  if (c.sums) c.sums[size_t(op.slot) * kDotParts + threadIdx.x] = part_of_a;
  c.dots[op.slot].parts[threadIdx.x] = part;
  if (threadIdx.x == 0) c.dots[op.slot].shift = a_shift + b_shift;
}

template <class T>
__global__ void project_kernel(Context<T> c, const DeviceOp<T>* ops) {
  const DeviceOp<T> op = ops[blockIdx.x];
  const int64_t a_shift = shift_of(c, op.a), b_shift = shift_of(c, op.b);
  const double squares = sum_parts(c.dots[op.inputs[1]]);
  const T along = squares > 0 ? T(sum_parts(c.dots[op.inputs[0]]) / squares) : 0;
  const T factor = squares > 0 ? T(1 / sqrt(squares)) : 0;
  uint32_t at[kEach];
  T a[kEach], b[kEach];
  own_places(at);
  evaluate(c, op.a, a_shift, at, a);
  evaluate(c, op.b, b_shift, at, b);
#pragma unroll
  for (int k = 0; k < kEach; ++k) a[k] = factor * (a[k] - along * b[k]);
  write_value(c, op, a_shift - b_shift, at, a);
}

template <class T>
__global__ void output_kernel(Context<T> c, const DeviceOp<T>* ops) {
  const DeviceOp<T> op = ops[blockIdx.x];
  const Scale scale = c.scales[c.terms[op.a.first].value];
  const int64_t shift = shift_of(c, op.a), peak = scale.shift + scale.peak - kPeakBias;
  const double squares = op.inputs[0] == kNone ? 1 : sum_parts(c.dots[op.inputs[0]]);
  const bool is_finite = scale.peak != kNotFinite;
  const bool fits = scale.peak == 0 || c.normalize ||
                    (peak > -Limits<T>::kMaxExponent && peak <= Limits<T>::kMaxExponent);
  const T factor = !c.normalize ? 1 : squares > 0 ? T(1 / sqrt(squares)) : 0;
  uint32_t at[kEach];
  T x[kEach];
  own_places(at);
  evaluate(c, op.a, shift, at, x);
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    if (at[k] >= c.dim) continue;
    const T result = c.normalize ? factor * x[k] : shifted(x[k], shift);
    op.out[at[k]] = fits || !c.zeroes_failures ? result : 0;
  }
  if (!is_first_thread()) return;
  c.statuses[op.slot].failed = !fits || !is_finite;
  c.statuses[op.slot].log10_norm =
      is_finite ? double(shift) * 0.30102999566398120 + log10(squares) / 2 : double(NAN);
  if (!c.sums) return;
  const double sum = sum_parts(c.sums + size_t(op.inputs[0]) * kDotParts);
  const double share = squares > 0 ? sum * sum / (c.dim * squares) : 0;
  c.statuses[op.slot].constant_share = is_finite ? share : double(NAN);
}

template <class T>
__global__ void add_to_kernel(Context<T> c, const DeviceOp<T>* ops) {
  const DeviceOp<T> op = ops[blockIdx.x];
  const int64_t shift = shift_of<2 * kLongRun>(c, op.a);
  uint32_t at[kEach];
  T x[kEach];
  own_places(at);
  evaluate<kLongRun>(c, op.a, shift, at, x);
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    if (at[k] >= c.dim) continue;
    const T sum = op.out[at[k]] + shifted(x[k], shift);
    op.out[at[k]] = sum;
    if (!isfinite(sum)) atomicMax(c.overflow, 1);
  }
}

template <class T>
__global__ void gather_kernel(Context<T> c, const Staged* operands, uint32_t count, T* reals) {
  Staged operand = blockIdx.x < count ? operands[blockIdx.x] : Staged{{0, 0}, kFirst};
  if (contents_of(c, operand.sum) == kPoison) operand.sum.count = 0;
  const uint32_t* order = c.orders + size_t(operand.order) * c.dim;
  uint32_t at[kEach];
  T x[kEach];
#pragma unroll
  for (int k = 0; k < kEach; ++k) at[k] = place(k) < c.dim ? order[place(k)] : c.dim;
  evaluate(c, operand.sum, shift_of(c, operand.sum), at, x);
  T* out = reals + size_t(blockIdx.x) * c.stride;
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    if (place(k) < c.stride) out[place(k)] = x[k];  // cuFFT may read a row's padding too
  }
}

template <class T>
__global__ void multiply_kernel(Context<T> c, const DeviceOp<T>* ops, uint32_t count,
                                const Complex<T>* spectra, Complex<T>* products) {
  const size_t bins = c.stride / 2;
  const bool is_spare = blockIdx.x >= count;
  const Complex<T>* a = spectra + (is_spare ? 0 : ops[blockIdx.x].inputs[0] * bins);
  const Complex<T>* b = spectra + (is_spare ? 0 : ops[blockIdx.x].inputs[1] * bins);
  const T gain = T(1) / T(c.dim);  // cuFFT does not normalise
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    const uint32_t bin = place(k);
    if (bin > c.dim / 2) continue;
    Complex<T> z{0, 0};
    if (!is_spare) {
      const Complex<T> u = a[bin], v = b[bin];
      z.real = gain * (u.real * v.real - u.imaginary * v.imaginary);
      // The inverse transform is undefined unless its first and its middle bin are real.
      if (bin != 0 && 2 * bin != c.dim) {
        z.imaginary = gain * (u.real * v.imaginary + u.imaginary * v.real);
      }
    }
    products[blockIdx.x * bins + bin] = z;
  }
}

template <class T>
__global__ void keep_kernel(Context<T> c, const DeviceOp<T>* ops, const T* reals) {
  const DeviceOp<T> op = ops[blockIdx.x];
  const uint32_t* order = c.orders + size_t(kResult + op.mode) * c.dim;
  const T* in = reals + size_t(blockIdx.x) * c.stride;
  const Contents a = contents_of(c, op.a), b = contents_of(c, op.b);
  uint32_t at[kEach];
  T x[kEach];
  own_places(at);
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    const bool reads = at[k] < c.dim && a == kNumbers && b == kNumbers;
    x[k] = reads ? in[order[at[k]]] : a == kPoison || b == kPoison ? T(NAN) : 0;
  }
  write_value(c, op, is_first_thread() ? shift_of(c, op.a) + shift_of(c, op.b) : 0, at, x);
}

Grid tiles(uint32_t count, uint32_t length) {
  return {dim3(count, (length + kEach * kThreads - 1) / (kEach * kThreads)), kThreads};
}

}  // namespace

int oldest_architecture() { return std::min({__CUDA_ARCH_LIST__}) / 10; }

template <class T>
cudaError_t Kernels<T>::run(Kind kind, const Context<T>& c, Ops ops, uint32_t count,
                            cudaStream_t stream) {
  const Grid grid = tiles(count, c.dim);
  switch (kind) {
    case Kind::kLoad:
      return launch(load_kernel<T>, grid, stream, c, ops);
    case Kind::kProduct:
      return launch(spectral_kernel<T>, grid, stream, c, ops);
    case Kind::kSum:
      return launch(sum_kernel<T>, grid, stream, c, ops);
    case Kind::kProject:
      return launch(project_kernel<T>, grid, stream, c, ops);
    case Kind::kDot:
      return launch(dot_kernel<T>, {count, kDotParts}, stream, c, ops);
    case Kind::kOutput:
      return launch(output_kernel<T>, grid, stream, c, ops);
    case Kind::kAddTo:
      return launch(add_to_kernel<T>, grid, stream, c, ops);
  }
  return cudaErrorInvalidValue;
}

template <class T>
cudaError_t Kernels<T>::gather(const Context<T>& c, const Staged* operands, uint32_t count,
                               uint32_t padded, T* reals, cudaStream_t stream) {
  const Grid grid = tiles(padded, uint32_t(c.stride));
  return launch(gather_kernel<T>, grid, stream, c, operands, count, reals);
}

template <class T>
cudaError_t Kernels<T>::multiply(const Context<T>& c, Ops ops, uint32_t count, uint32_t padded,
                                 const T* spectra, T* products, cudaStream_t stream) {
  const Grid grid = tiles(padded, c.dim / 2 + 1);
  return launch(multiply_kernel<T>, grid, stream, c, ops, count,
                reinterpret_cast<const Complex<T>*>(spectra),
                reinterpret_cast<Complex<T>*>(products));
}

template <class T>
cudaError_t Kernels<T>::keep(const Context<T>& c, Ops ops, uint32_t count, const T* reals,
                             cudaStream_t stream) {
  const Grid grid = tiles(count, c.dim);
  return launch(keep_kernel<T>, grid, stream, c, ops, reals);
}

template struct Kernels<float>;
template struct Kernels<double>;

}  // namespace dtk::cuda
