// What the kernels have in common: complex numbers, launching, and the work of a whole block.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

namespace dtk::cuda {

// A block's shared memory, of the size that its launch asked for.
extern __shared__ __align__(16) char shared_memory[];

template <class T>
struct alignas(2 * sizeof(T)) Complex {
  T real, imaginary;

  __device__ Complex operator+(Complex z) const { return {real + z.real, imaginary + z.imaginary}; }
  __device__ Complex operator*(T factor) const { return {factor * real, factor * imaginary}; }
  __device__ Complex operator*(Complex z) const {
    return {real * z.real - imaginary * z.imaginary, real * z.imaginary + imaginary * z.real};
  }
  __device__ Complex conjugate() const { return {real, -imaginary}; }
  // As vectors of two numbers.
  __device__ T dot(Complex z) const { return real * z.real + imaginary * z.imaginary; }
};

// Combines a value from each thread of the block, always in the same order, and gives all of them
// the result. The threads are a power of two, and `room` is shared memory for a value from each.
template <class Value, class Combine>
__device__ Value reduce(Value value, void* room, Combine combine) {
  Value* const values = static_cast<Value*>(room);
  __syncthreads();  // the room may have been in use
  values[threadIdx.x] = value;
  for (uint32_t half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) {
      values[threadIdx.x] = combine(values[threadIdx.x], values[threadIdx.x + half]);
    }
  }
  __syncthreads();
  return values[0];
}

template <class Value>
__device__ Value block_sum(Value value, void* room) {
  return reduce(value, room, [](Value a, Value b) { return a + b; });
}

template <class Value>
__device__ Value block_max(Value value, void* room) {
  return reduce(value, room, [](Value a, Value b) { return a > b ? a : b; });
}

struct Grid {
  dim3 blocks;
  uint32_t threads;
  size_t shared_bytes = 0;
};

template <class Kernel, class... Arguments>
cudaError_t launch(Kernel kernel, Grid grid, cudaStream_t stream, Arguments... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = grid.blocks;
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = stream;
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

}  // namespace dtk::cuda
