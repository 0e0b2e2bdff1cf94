// A CUDA runtime and a cuFFT that only count their calls. On them, the back end takes as long as
// its own work on the host does. benchmarks/gpu_host.py times that.
#include <sys/mman.h>

#include <cstdlib>
#include <map>

#include "cufft.h"
#include "device.hpp"

dim3 blockIdx, blockDim, threadIdx;

namespace dtk::cuda {
alignas(16) char shared_memory[emulator::kMostSharedBytes];
}

namespace emulator {

Controls controls;

void watch_thread(const void*) { std::abort(); }
void wait_at_barrier(int) { std::abort(); }
void watch_atomic(const void*, size_t) { std::abort(); }

cudaError_t launch(const cudaLaunchConfig_t&, std::function<void()>) {
  ++controls.kernels;
  return cudaSuccess;
}

}  // namespace emulator

namespace {

auto& sizes = *new std::map<void*, size_t>;

// Pinned memory holds zeros, which the back end reads as results with no failure.
cudaError_t map_pages(void** data, size_t bytes, int rights) {
  const int backing = rights == PROT_NONE ? MAP_NORESERVE : MAP_POPULATE;
  *data = mmap(nullptr, bytes, rights, MAP_PRIVATE | MAP_ANONYMOUS | backing, -1, 0);
  if (*data == MAP_FAILED) return cudaErrorMemoryAllocation;
  sizes[*data] = bytes;
  return cudaSuccess;
}

cudaError_t unmap_pages(void* data) {
  munmap(data, sizes.extract(data).mapped());
  return cudaSuccess;
}

template <class Answer>
cudaError_t answer(Answer* place, Answer value) {
  *place = value;
  return cudaSuccess;
}

cufftResult count_transform() {
  ++emulator::controls.transforms;
  return CUFFT_SUCCESS;
}

}  // namespace

extern "C" void* __wrap_dlopen(const char*, int) { return nullptr; }

const char* cudaGetErrorString(cudaError_t) { return "invalid use"; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaGetDeviceCount(int* count) { return answer(count, 1); }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* out, int) {
  return answer(out, {"idle", 0, 9, 0});
}
cudaError_t cudaGetDevice(int* device) { return answer(device, 0); }
cudaError_t cudaSetDevice(int) { return cudaSuccess; }

cudaError_t cudaMalloc(void** data, size_t bytes) { return map_pages(data, bytes, PROT_NONE); }
cudaError_t cudaMallocHost(void** data, size_t bytes) {
  return map_pages(data, bytes, PROT_READ | PROT_WRITE);
}
cudaError_t cudaFree(void* data) { return unmap_pages(data); }
cudaError_t cudaFreeHost(void* data) { return unmap_pages(data); }
cudaError_t cudaMemcpyAsync(void*, const void*, size_t, cudaMemcpyKind, cudaStream_t) {
  return cudaSuccess;
}
cudaError_t cudaMemsetAsync(void*, int, size_t, cudaStream_t) { return cudaSuccess; }

cudaError_t cudaStreamCreateWithFlags(cudaStream_t*, unsigned) { return cudaSuccess; }
cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return cudaSuccess; }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t*, unsigned) { return cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }

cufftResult cufftGetVersion(int*) { return CUFFT_SUCCESS; }
cufftResult cufftCreate(cufftHandle*) { return CUFFT_SUCCESS; }
cufftResult cufftDestroy(cufftHandle) { return CUFFT_SUCCESS; }
cufftResult cufftSetAutoAllocation(cufftHandle, int) { return CUFFT_SUCCESS; }
cufftResult cufftMakePlanMany64(cufftHandle, int, long long*, long long*, long long, long long,
                                long long*, long long, long long, cufftType, long long, size_t*) {
  return CUFFT_SUCCESS;
}
cufftResult cufftSetStream(cufftHandle, cudaStream_t) { return CUFFT_SUCCESS; }
cufftResult cufftSetWorkArea(cufftHandle, void*) { return CUFFT_SUCCESS; }
cufftResult cufftExecR2C(cufftHandle, float*, cufftComplex*) { return count_transform(); }
cufftResult cufftExecC2R(cufftHandle, cufftComplex*, float*) { return count_transform(); }
cufftResult cufftExecD2Z(cufftHandle, double*, cufftDoubleComplex*) { return count_transform(); }
cufftResult cufftExecZ2D(cufftHandle, cufftDoubleComplex*, double*) { return count_transform(); }
