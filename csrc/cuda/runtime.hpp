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
  throw Error(std::string(what) + " failed: " + cudaGetErrorString(status));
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

// Whether this thread has used a GPU, or may have. One that has not still reports device 0 as its
// current one, so only the driver can tell. The runtime's cudaGetDriverEntryPoint is no way to ask:
// it fails under a driver that is older than the runtime, where all else works.
inline bool has_context() {
  using GetCurrent = int (*)(void**);
  static const GetCurrent get_current = [] {
    void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
    return reinterpret_cast<GetCurrent>(driver ? dlsym(driver, "cuCtxGetCurrent") : nullptr);
  }();
  void* context = nullptr;
  return !get_current || get_current(&context) != 0 || context;
}

// Makes a device the thread's current one, until the end of the scope. A thread that had none keeps
// it, since going back to device 0 would take memory there.
class OnDevice : Immovable {
 public:
  explicit OnDevice(int device) : device_(device), before_(device) {
    if (has_context()) check(cudaGetDevice(&before_), "cudaGetDevice");
    check(cudaSetDevice(device), "cudaSetDevice");
  }
  ~OnDevice() {
    if (before_ != device_) complain(cudaSetDevice(before_), "cudaSetDevice");
  }

 private:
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

// From memory that is not pinned, so it waits.
inline void upload(DeviceMemory& to, const void* from, size_t bytes, cudaStream_t stream) {
  to.reserve(bytes, stream);
  copy(to.as(), from, bytes, cudaMemcpyHostToDevice, stream);
  check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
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
