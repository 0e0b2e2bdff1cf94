// A stand-in for the part of the CUDA runtime that dtk uses. runtime.cpp says what it enforces.
#pragma once

#include <math.h>

#include <cstddef>
#include <functional>
#include <tuple>

#define __global__
#define __device__
#define __shared__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)
#define __syncthreads() emulator::wait_at_barrier(__LINE__)
#define __CUDA_ARCH_LIST__ 750, 900
#define CUDART_VERSION 13000

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorCudartUnloading,
  cudaErrorInvalidConfiguration,
  cudaErrorInsufficientDriver,
  cudaErrorNoDevice,
  cudaErrorInvalidDevice,
  cudaErrorInvalidResourceHandle,
  cudaErrorNoKernelImageForDevice,
  cudaErrorUnknown,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
constexpr unsigned cudaStreamNonBlocking = 1, cudaEventDisableTiming = 2;

using cudaStream_t = struct EmulatedStream*;
using cudaEvent_t = struct EmulatedEvent*;

struct dim3 {
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  unsigned x, y, z;
};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};
struct cudaDeviceProp {
  char name[256];
  size_t totalGlobalMem;
  int major, minor;
};

// C linkage, so that the tests can stand in for an array library through ctypes.
#pragma GCC visibility push(default)
extern "C" {
const char* cudaGetErrorString(cudaError_t status);
cudaError_t cudaGetLastError();
cudaError_t cudaDriverGetVersion(int* version);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaMalloc(void** data, size_t bytes);
cudaError_t cudaMallocHost(void** data, size_t bytes);
cudaError_t cudaFree(void* data);
cudaError_t cudaFreeHost(void* data);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);
cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream);
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
}
#pragma GCC visibility pop

extern dim3 blockIdx, blockDim, threadIdx;

namespace emulator {
cudaError_t launch(const cudaLaunchConfig_t& config, std::function<void()> thread);
// Its own frame and all below it are the thread's local memory.
void watch_thread(const void* frame);
void wait_at_barrier(int line);
void watch_atomic(const void* address, size_t bytes);
}  // namespace emulator

#define DTK_ATOMIC   \
  template <class T> \
  __attribute__((no_sanitize_thread, noinline))
DTK_ATOMIC T atomicAdd(T* address, T value) {
  emulator::watch_atomic(address, sizeof(T));
  const T before = *address;
  *address = before + value;
  return before;
}
DTK_ATOMIC T atomicMax(T* address, T value) {
  emulator::watch_atomic(address, sizeof(T));
  const T before = *address;
  *address = before > value ? before : value;
  return before;
}
// It reads from the cache in which atomics work, so it does not race with them.
DTK_ATOMIC T __ldcg(const T* address) {
  emulator::watch_atomic(address, sizeof(T));
  return *address;
}

// Only the kernel itself is to be watched, and not the reading of its arguments from the host.
template <class... Parameters>
struct EmulatedCall {
  void (*kernel)(Parameters...);
  std::tuple<Parameters...> arguments;

  __attribute__((noinline)) void operator()() const {
    const EmulatedCall local = *this;
    emulator::watch_thread(__builtin_frame_address(0));
    std::apply(local.kernel, local.arguments);
  }
};

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments&&... arguments) {
  static_assert((sizeof(Parameters) + ...) <= 4096 &&
                (std::is_trivially_copyable_v<Parameters> && ...));
  return emulator::launch(*config, EmulatedCall<Parameters...>{kernel, {arguments...}});
}
