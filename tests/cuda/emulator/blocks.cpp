// Runs the threads of a block, each on a stack of its own so that it can stop at a barrier.
//
// They run one at a time, from the last to the first, and each as far as its next barrier. All must
// stop at the same one. Shared memory starts as NaN in each block.
#include <sys/mman.h>
#include <ucontext.h>

#include <cstring>

#include "device.hpp"

dim3 blockIdx, blockDim, threadIdx;

namespace dtk::cuda {
alignas(16) char shared_memory[emulator::kMostSharedBytes];
}

namespace emulator {
namespace {

constexpr size_t kStackBytes = 64 << 10;

// swapcontext would make a system call at each barrier, and ASan intercepts longjmp.
using Resumption = void* [5];

struct Fiber {
  Resumption place;
  bool exists;
  int barrier;  // the line of the one that it waits at, or 0 once it has ended
};

Fiber fibers[kMostThreads];
Resumption scheduler;
const std::function<void()>* kernel;

[[gnu::noipa]] void jump_to(Resumption place) { __builtin_longjmp(place, 1); }

[[gnu::noipa]] void pause_at(int barrier) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.barrier = barrier;
  if (__builtin_setjmp(fiber.place) == 0) jump_to(scheduler);
}

void run_fiber() {
  for (;; pause_at(0)) (*kernel)();
}

[[gnu::noipa]] void start_fiber() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp =
      mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  context.uc_stack.ss_size = kStackBytes;
  if (context.uc_stack.ss_sp == MAP_FAILED) fail("the host is out of memory");
  makecontext(&context, run_fiber, 0);
  fibers[threadIdx.x].exists = true;
  setcontext(&context);
}

[[gnu::noipa]] void resume() {
  if (__builtin_setjmp(scheduler) != 0) return;
  fibers[threadIdx.x].exists ? jump_to(fibers[threadIdx.x].place) : start_fiber();
}

}  // namespace

void wait_at_barrier(int line) {
  const void* const frame = stop_watching();
  pause_at(line);
  watch_thread(frame);
}

void run_block(const std::function<void()>& run_thread, size_t shared_bytes) {
  kernel = &run_thread;
  std::memset(dtk::cuda::shared_memory, 0xFF, shared_bytes);
  start_block(dtk::cuda::shared_memory, shared_bytes);
  do {
    pass_barrier();
    for (threadIdx.x = blockDim.x; threadIdx.x--;) {
      resume();
      stop_watching();
      if (fibers[threadIdx.x].barrier != fibers[blockDim.x - 1].barrier) {
        fail("not all threads of a block reach a barrier");
      }
    }
  } while (fibers[0].barrier != 0);
}

}  // namespace emulator
