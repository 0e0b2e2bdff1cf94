// As in kernels.cu, no thread waits for another. So each step is a kernel of its own.
#include <cmath>

#include "cuda/projection.hpp"
#include "hash.hpp"

namespace dtk::cuda {
namespace {

constexpr uint32_t kThreads = 128;
// A thread multiplies this many words by this many neighbouring signs, which come from one hash.
constexpr uint32_t kWordsEach = 4, kSignsEach = 8;

// A thread a word. Whole numbers this small add up exactly in a float, in any order.
template <class T>
__global__ void round_kernel(Projection<T> p) {
  const uint32_t word = blockIdx.x * kThreads + threadIdx.x;
  if (word >= p.words) return;
  float* numbers = p.pretrained + size_t(word) * p.width;
  double peak = 0, sum = 0;
  for (uint32_t k = 0; k < p.width; ++k) peak = fmax(peak, fabs(double(numbers[k])));
  const double largest = (1u << 24) / p.width;
  for (uint32_t k = 0; k < p.width; ++k) {
    const double whole = peak > 0 ? rint(numbers[k] / peak * largest) : 0;
    numbers[k] = float(whole);
    sum += whole * p.signs[k].sum;
  }
  p.statistics[word].mean = sum / p.dim;
}

// The product with the signs, less its mean.
template <class T>
__global__ void spread_kernel(Projection<T> p) {
  const uint32_t first_word = blockIdx.x * kWordsEach;
  const uint32_t first = (blockIdx.y * kThreads + threadIdx.x) * kSignsEach;
  if (first >= p.dim) return;
  float sums[kWordsEach][kSignsEach] = {};
  for (uint32_t k = 0; k < p.width; ++k) {
    const uint32_t bits = uint32_t(stream(p.signs[k].key, first / 64) >> (first % 64));
#pragma unroll
    for (uint32_t w = 0; w < kWordsEach; ++w) {
      const size_t word = first_word + w;
      const float whole = word < p.words ? p.pretrained[word * p.width + k] : 0;
#pragma unroll
      for (uint32_t i = 0; i < kSignsEach; ++i) sums[w][i] += (bits >> i) & 1 ? -whole : whole;
    }
  }
#pragma unroll
  for (uint32_t w = 0; w < kWordsEach; ++w) {
    const size_t word = first_word + w;
    if (word >= p.words) continue;
    const T mean = T(p.statistics[word].mean);
#pragma unroll
    for (uint32_t i = 0; i < kSignsEach; ++i) {
      if (first + i < p.dim) p.out[word * p.dim + first + i] = T(sums[w][i]) - mean;
    }
  }
}

// A warp a word.
template <class T>
__global__ void squares_kernel(Projection<T> p) {
  const T* numbers = p.out + size_t(blockIdx.x) * p.dim;
  double part = 0;
  for (uint32_t i = threadIdx.x; i < p.dim; i += WordStatistics::kParts) {
    part += double(numbers[i]) * numbers[i];
  }
  p.statistics[blockIdx.x].squares[threadIdx.x] = part;
}

// A block a word.
template <class T>
__global__ void normalize_kernel(Projection<T> p) {
  double squares = 0;
  for (double part : p.statistics[blockIdx.x].squares) squares += part;
  if (threadIdx.x == 0) p.is_zero[blockIdx.x] = squares == 0;
  const T factor = squares > 0 ? T(1 / sqrt(squares)) : 0;
  T* numbers = p.out + size_t(blockIdx.x) * p.dim;
  for (uint32_t i = threadIdx.x; i < p.dim; i += kThreads) numbers[i] *= factor;
}

uint32_t blocks_for(uint32_t count, uint32_t each) { return (count + each - 1) / each; }

}  // namespace

template <class T>
cudaError_t launch_projection(const Projection<T>& p, cudaStream_t stream) {
  cudaError_t status = cudaSuccess;
  const auto launch = [&](void (*kernel)(Projection<T>), dim3 blocks, uint32_t threads) {
    cudaLaunchConfig_t config{};
    config.gridDim = blocks;
    config.blockDim = dim3(threads);
    config.stream = stream;
    if (status == cudaSuccess) status = cudaLaunchKernelEx(&config, kernel, p);
  };
  const dim3 tiles(blocks_for(p.words, kWordsEach), blocks_for(p.dim, kThreads * kSignsEach));
  launch(round_kernel<T>, dim3(blocks_for(p.words, kThreads)), kThreads);
  launch(spread_kernel<T>, tiles, kThreads);
  launch(squares_kernel<T>, dim3(p.words), WordStatistics::kParts);
  launch(normalize_kernel<T>, dim3(p.words), kThreads);
  return status;
}

template cudaError_t launch_projection(const Projection<float>&, cudaStream_t);
template cudaError_t launch_projection(const Projection<double>&, cudaStream_t);

}  // namespace dtk::cuda
