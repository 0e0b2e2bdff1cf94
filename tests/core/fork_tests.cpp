// No child may be forked while a thread is being started: see start_thread. In real runs that
// moment lasts nanoseconds, so this file's pthread_create stretches it.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.hpp"
#include "cuda/crew.hpp"
#include "parallel.hpp"

namespace {

thread_local bool starts_slowly = false;
std::atomic<int> starts_begun{0}, starts_ended{0};
std::atomic<bool> is_forking{false};

// The first handler to be registered runs last, so this one runs after dtk's.
[[gnu::constructor(101)]] void stretch_each_fork() {
  const auto linger = [] {
    is_forking = true;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  };
  pthread_atfork(linger, nullptr, nullptr);
}

// Each child reports whether it was forked in the middle of a start.
void check_that_fork_and_start_exclude_each_other(const std::function<void()>& start_a_thread) {
  for (const bool fork_comes_first : {false, true}) {
    starts_begun = starts_ended = 0;
    is_forking = false;
    std::thread busy([&] {
      starts_slowly = true;
      while (fork_comes_first && !is_forking) std::this_thread::yield();
      start_a_thread();
      CHECK(starts_begun > 0);
    });
    while (!fork_comes_first && starts_begun == 0) std::this_thread::yield();
    const pid_t child = fork();
    if (child == 0) _exit(starts_begun - starts_ended);
    int status = -1;
    waitpid(child, &status, 0);
    busy.join();
    CHECK(status == 0);
  }
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int pthread_create(pthread_t* thread,
                                                             const pthread_attr_t* attributes,
                                                             void* (*body)(void*),
                                                             void* argument) noexcept {
  static const auto real = decltype(&pthread_create)(dlsym(RTLD_NEXT, "pthread_create"));
  if (!starts_slowly) return real(thread, attributes, body, argument);
  ++starts_begun;
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  const int error = real(thread, attributes, body, argument);
  ++starts_ended;
  return error;
}

int main() {
  using namespace dtk;
  alarm(60);
  const Job two_threads{2, {}};
  check_that_fork_and_start_exclude_each_other(
      [&] { run_parallel(two_threads, 2, 1e9, [](WorkerContext&) {}); });
  check_that_fork_and_start_exclude_each_other([&] { cuda::Crew(two_threads).start([] {}); });
}
