// A block projects a few words, so that it draws the signs once for all of them.
#include <cmath>

#include "cuda/block.hpp"
#include "cuda/projection.hpp"
#include "hash.hpp"

namespace dtk::cuda {
namespace {

constexpr uint32_t kThreads = 128;
// A thread multiplies this many words by this many neighbouring signs, which come from one hash.
constexpr uint32_t kWordsEach = 4, kSignsEach = 8;

// Rounds a word's numbers to whole ones, so small that they add up exactly in a float in any order.
// Returns the mean of their product with the signs.
template <class T>
__device__ T round_word(const Projection<T>& p, size_t word) {
  float* const numbers = p.pretrained + word * p.width;
  double peak = 0, sum = 0;
  for (uint32_t k = threadIdx.x; k < p.width; k += kThreads)
    peak = fmax(peak, fabs(double(numbers[k])));
  peak = block_max(peak, shared_memory);
  const double largest = (1u << 24) / p.width;
  for (uint32_t k = threadIdx.x; k < p.width; k += kThreads) {
    const double whole = peak > 0 ? rint(numbers[k] / peak * largest) : 0;
    numbers[k] = float(whole);
    sum += whole * p.signs[k].sum;
  }
  return T(block_sum(sum, shared_memory) / p.dim);
}

template <class T>
__device__ void normalize_word(const Projection<T>& p, size_t word, T mean) {
  T* const numbers = p.out + word * p.dim;
  double squares = 0;
  for (uint32_t i = threadIdx.x; i < p.dim; i += kThreads) {
    squares += double(numbers[i] - mean) * (numbers[i] - mean);
  }
  squares = block_sum(squares, shared_memory);
  if (threadIdx.x == 0) p.is_zero[word] = squares == 0;
  const T factor = squares > 0 ? T(1 / sqrt(squares)) : 0;
  for (uint32_t i = threadIdx.x; i < p.dim; i += kThreads)
    numbers[i] = (numbers[i] - mean) * factor;
}

template <class T>
__global__ void project_kernel(Projection<T> p) {
  const size_t first_word = blockIdx.x * kWordsEach;
  T means[kWordsEach];
#pragma unroll
  for (uint32_t w = 0; w < kWordsEach; ++w) {
    means[w] = first_word + w < p.words ? round_word(p, first_word + w) : 0;
  }
  for (uint32_t first = threadIdx.x * kSignsEach; first < p.dim; first += kThreads * kSignsEach) {
    float sums[kWordsEach][kSignsEach] = {};
    for (uint32_t k = 0; k < p.width; ++k) {
      const uint32_t bits = uint32_t(stream(p.signs[k].key, first / 64) >> (first % 64));
#pragma unroll
      for (uint32_t w = 0; w < kWordsEach; ++w) {
        const size_t word = first_word + w;
        const float whole = word < p.words ? p.pretrained[word * p.width + k] : 0;
#pragma unroll
        for (uint32_t i = 0; i < kSignsEach; ++i)
          sums[w][i] += whole * (bits >> i & 1 ? -1.f : 1.f);
      }
    }
#pragma unroll
    for (uint32_t w = 0; w < kWordsEach; ++w) {
#pragma unroll
      for (uint32_t i = 0; i < kSignsEach; ++i) {
        const size_t word = first_word + w;
        if (word < p.words && first + i < p.dim) p.out[word * p.dim + first + i] = sums[w][i];
      }
    }
  }
  __syncthreads();
#pragma unroll
  for (uint32_t w = 0; w < kWordsEach; ++w) {
    if (first_word + w < p.words) normalize_word(p, first_word + w, means[w]);
  }
}

}  // namespace

template <class T>
cudaError_t launch_projection(const Projection<T>& p, cudaStream_t stream) {
  const Grid grid{(p.words + kWordsEach - 1) / kWordsEach, kThreads, kThreads * sizeof(double)};
  return launch(project_kernel<T>, grid, stream, p);
}

template cudaError_t launch_projection(const Projection<float>&, cudaStream_t);
template cudaError_t launch_projection(const Projection<double>&, cudaStream_t);

}  // namespace dtk::cuda
