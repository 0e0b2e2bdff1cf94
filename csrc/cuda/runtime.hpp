// Checked calls to the CUDA runtime, and owners for what it hands out.
#pragma once

#include <cuda_runtime.h>
#include <dlfcn.h>

#include <cstdio>
#include <stdexcept>
#include <string>
#include <utility>

namespace dtk::cuda {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct OutOfMemory : Error {
  explicit OutOfMemory(const std::string& what)
      : Error(what + " ran out of memory; lower DTK_CUDA_MB, or dim if one tree is too large") {}
};

inline void check(cudaError_t status, const char* what) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());  // or a later check of the last error would meet it again
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(what);
  const char* const advice =
      status == cudaErrorNoKernelImageForDevice ? "; build dtk with CUDAARCHS=native" : "";
  throw Error(std::string(what) + " failed: " + cudaGetErrorString(status) + advice);
}

// For destructors. At exit the runtime may be gone first, and has then freed everything.
inline void complain(cudaError_t status, const char* what) {
  if (status == cudaSuccess || status == cudaErrorCudartUnloading) return;
  std::fprintf(stderr, "dtk: %s failed: %s\n", what, cudaGetErrorString(status));
}

struct Immovable {
  Immovable() = default;
  Immovable(const Immovable&) = delete;
  Immovable& operator=(const Immovable&) = delete;
};

// A function of the driver's own library, or null. The runtime's cudaGetDriverEntryPoint is no way
// to get one: it fails under a driver that is older than the runtime, where all else works.
template <class Function>
Function* driver_function(const char* name) {
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  return reinterpret_cast<Function*>(driver ? dlsym(driver, name) : nullptr);
}

// Whether this thread has used a GPU, or may have. One that has not still reports a current device,
// so only the driver can tell.
inline bool has_context() {
  static const auto get_current = driver_function<int(void**)>("cuCtxGetCurrent");
  void* context = nullptr;
  return !get_current || get_current(&context) != 0 || context;
}

// With no context it is 0, as for torch and CuPy, whichever device dtk's own runtime set last.
inline int current_device() {
  int device = 0;
  if (has_context()) check(cudaGetDevice(&device), "cudaGetDevice");
  return device;
}

// Makes a device the thread's current one, until the end of the scope. A thread that had no context
// gets none again, since going back to device 0 would take memory there.
class OnDevice : Immovable {
 public:
  explicit OnDevice(int device)
      : device_(device), before_(has_context() ? current_device() : kNone) {
    check(cudaSetDevice(device), "cudaSetDevice");
  }
  ~OnDevice() {
    static const auto set_current = driver_function<int(void*)>("cuCtxSetCurrent");
    if (before_ == kNone) {
      if (set_current(nullptr) != 0) std::fprintf(stderr, "dtk: cuCtxSetCurrent failed\n");
    } else if (before_ != device_) {
      complain(cudaSetDevice(before_), "cudaSetDevice");
    }
  }

 private:
  static constexpr int kNone = -1;
  int device_, before_;
};

enum class Place { kDevice, kPinned };

// Memory that only grows, and forgets its contents when it does.
template <Place kPlace>
class Memory : Immovable {
 public:
  ~Memory() { complain(release(), "freeing memory"); }

  // Work on `user` may still be using the old memory.
  void reserve(size_t bytes, cudaStream_t user) {
    if (bytes <= bytes_) return;
    if (bytes_ > 0) bytes += bytes / 8;  // or else each slightly larger batch would pay for this
    check(cudaStreamSynchronize(user), "cudaStreamSynchronize");
    check(release(), "freeing memory");
    void* data = nullptr;
    if (kPlace == Place::kDevice) {
      check(cudaMalloc(&data, bytes), "the GPU");
    } else {
      check(cudaMallocHost(&data, bytes), "pinning");
    }
    data_ = data;
    bytes_ = bytes;
  }

  cudaError_t release() {
    bytes_ = 0;
    void* data = std::exchange(data_, nullptr);
    return !data ? cudaSuccess : kPlace == Place::kDevice ? cudaFree(data) : cudaFreeHost(data);
  }

  size_t bytes() const { return bytes_; }
  template <class T = char>
  T* as(size_t byte = 0) const {
    return reinterpret_cast<T*>(static_cast<char*>(data_) + byte);
  }

 private:
  void* data_ = nullptr;
  size_t bytes_ = 0;
};
using DeviceMemory = Memory<Place::kDevice>;
using PinnedMemory = Memory<Place::kPinned>;

inline void copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                 cudaStream_t stream) {
  if (bytes) check(cudaMemcpyAsync(to, from, bytes, kind, stream), "cudaMemcpyAsync");
}

inline void clear(void* data, size_t bytes, cudaStream_t stream) {
  if (bytes) check(cudaMemsetAsync(data, 0, bytes, stream), "cudaMemsetAsync");
}

// From memory that is not pinned, so it waits.
inline void upload(DeviceMemory& to, const void* from, size_t bytes, cudaStream_t stream) {
  to.reserve(bytes, stream);
  copy(to.as(), from, bytes, cudaMemcpyHostToDevice, stream);
  check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
}

// Only queues the copy.
inline void download(PinnedMemory& to, const void* from, size_t bytes, cudaStream_t stream) {
  to.reserve(bytes, stream);
  copy(to.as(), from, bytes, cudaMemcpyDeviceToHost, stream);
}

// It does not wait for the default stream.
class Stream : Immovable {
 public:
  Stream() {
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreate");
  }
  ~Stream() { complain(cudaStreamDestroy(stream_), "cudaStreamDestroy"); }
  operator cudaStream_t() const { return stream_; }

 private:
  cudaStream_t stream_ = nullptr;
};

class Event : Immovable {
 public:
  Event() { check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "cudaEventCreate"); }
  ~Event() { complain(cudaEventDestroy(event_), "cudaEventDestroy"); }

  void record(cudaStream_t stream) { check(cudaEventRecord(event_, stream), "cudaEventRecord"); }
  void hold_up(cudaStream_t stream) {
    check(cudaStreamWaitEvent(stream, event_, 0), "cudaStreamWaitEvent");
  }
  void wait() { check(cudaEventSynchronize(event_), "the GPU's work"); }

 private:
  cudaEvent_t event_ = nullptr;
};

}  // namespace dtk::cuda
