// Emulated device memory.
//
// - It starts as NaN, and is unmapped for the host: reading it there is a segmentation fault.
// - The kernels are compiled with a call before each load and store, which the linker sends here.
//   An access must be aligned, and lie in an allocation of the device or on the thread's stack.
// - Within a launch, two threads may not touch one word unless both read it or both use atomics.
#include <dlfcn.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

#include "device.hpp"

namespace emulator {
namespace {

enum Access : uint32_t { kRead = 1, kWrite, kAtomic };

struct Visit {
  uint64_t thread : 61, access : 3;  // threads are numbered over all launches
};

struct Allocation {
  size_t bytes;
  int device;
  bool is_lent;
  std::vector<Visit> words;
};

auto& allocations = *new std::map<uintptr_t, Allocation>;
int open_device = kPinned;
uint64_t thread = 0, first_thread = 0;
// 0 outside kernels. While one runs, another host thread may be in the watched code that launches.
thread_local uintptr_t stack_top = 0;

std::pair<const uintptr_t, Allocation>* find(uintptr_t address, size_t bytes) {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  auto& entry = *--after;
  return address + bytes <= entry.first + entry.second.bytes ? &entry : nullptr;
}

void watch(uintptr_t address, size_t bytes, size_t alignment, Access access) {
  if (!stack_top) return;
  if (address < stack_top && address > uintptr_t(__builtin_frame_address(0))) return;
  const auto is = [&](const dim3& index) { return address - uintptr_t(&index) < sizeof index; };
  if (is(blockIdx) || is(threadIdx)) return;
  auto* entry = find(address, bytes);
  if (!entry || entry->second.device != open_device) {
    static const void* const own_base = [] {
      Dl_info info;
      dladdr(&controls, &info);
      return info.dli_fbase;
    }();
    Dl_info info;  // the compiler's constants
    if (access == kRead && dladdr(reinterpret_cast<void*>(address), &info) &&
        info.dli_fbase == own_base)
      return;
    fail("a kernel used memory that is not its device's");
  }
  if (address % alignment) fail("a kernel made a misaligned access");
  auto& words = entry->second.words;
  words.resize((entry->second.bytes + 3) / 4);
  for (size_t i = (address - entry->first) / 4; 4 * i < address - entry->first + bytes; ++i) {
    Visit& last = words[i];
    if (last.thread < first_thread) {
      controls.touched_bytes += 4;
    } else if (last.thread != thread) {
      if (last.access != access || access == kWrite) fail("two threads of a kernel race");
      continue;
    } else if (access == kRead) {
      continue;
    }
    last = {thread, access};
  }
}

}  // namespace

void fail(const char* cause) {
  std::fprintf(stderr, "emulator: %s\n", cause);
  std::abort();
}

void* allocate(size_t bytes, int device) {
  // One page more, so that no allocation follows at once.
  void* data =
      mmap(nullptr, bytes + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) fail("the host is out of memory");
  std::memset(data, 0xFF, bytes);
  if (device != kPinned) {
    mprotect(data, bytes + 4096, PROT_NONE);
    controls.bytes += int64_t(bytes);
    controls.peak_bytes = std::max(controls.peak_bytes, controls.bytes);
  }
  allocations[uintptr_t(data)] = {bytes, device, false, {}};
  ++controls.handles;
  return data;
}

bool release(void* data, int device) {
  const auto found = allocations.find(uintptr_t(data));
  if (found == allocations.end() || (found->second.device == kPinned) != (device == kPinned))
    return false;
  if (device != kPinned) controls.bytes -= int64_t(found->second.bytes);
  munmap(data, found->second.bytes + 4096);
  allocations.erase(found);
  --controls.handles;
  return true;
}

bool is_on_device(const void* data, size_t bytes, int device) {
  const auto* entry = find(uintptr_t(data), bytes);
  return entry && entry->second.device == device;
}

void open_memory(int device) {
  if (device == open_device) return;
  for (const auto& [address, allocation] : allocations) {
    if (allocation.device == kPinned || allocation.is_lent) continue;
    const int rights = allocation.device == device ? PROT_READ | PROT_WRITE : PROT_NONE;
    mprotect(reinterpret_cast<void*>(address), allocation.bytes, rights);
  }
  open_device = device;
}

void touch(const void* data, size_t bytes) {
  if (!is_on_device(data, bytes, open_device)) fail("cuFFT used memory that is not its device's");
  controls.touched_bytes += int64_t(bytes);
}

void start_launch() { first_thread = thread + 1; }
void start_thread(const void* frame) {
  ++thread;
  stack_top = uintptr_t(frame) + 64;
}
void end_thread() { stack_top = 0; }

}  // namespace emulator

using namespace emulator;

int atomicMax(int* address, int value) {
  watch(uintptr_t(address), 4, 4, kAtomic);
  const int before = *address;
  *address = std::max(before, value);
  return before;
}

extern "C" {

// Lets host memory pass for a device's, for libraries that have no other. 0 bytes take it back.
__attribute__((visibility("default"))) void lend(void* data, size_t bytes, int device) {
  const ApiCall call;
  allocations.erase(uintptr_t(data));
  if (bytes) allocations[uintptr_t(data)] = {bytes, device, true, {}};
}

// The host's compiler may merge neighbouring accesses, so only a word's alignment is demanded.
#define DTK_WRAP(name, bytes, access)            \
  void __real___asan_##name(uintptr_t);          \
  void __wrap___asan_##name(uintptr_t at) {      \
    watch(at, bytes, bytes < 4 ? 1 : 4, access); \
    __real___asan_##name(at);                    \
  }
#define DTK_WRAP_BOTH(bytes) \
  DTK_WRAP(load##bytes, bytes, kRead) DTK_WRAP(store##bytes, bytes, kWrite)
DTK_WRAP_BOTH(1)
DTK_WRAP_BOTH(2)
DTK_WRAP_BOTH(4)
DTK_WRAP_BOTH(8)
DTK_WRAP_BOTH(16)

void __real___asan_loadN(uintptr_t, size_t);
void __real___asan_storeN(uintptr_t, size_t);
void __wrap___asan_loadN(uintptr_t at, size_t bytes) {
  watch(at, bytes, 1, kRead);
  __real___asan_loadN(at, bytes);
}
void __wrap___asan_storeN(uintptr_t at, size_t bytes) {
  watch(at, bytes, 1, kWrite);
  __real___asan_storeN(at, bytes);
}
}
