#include "parallel.hpp"

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <system_error>
#include <thread>
#include <unordered_set>
#include <vector>

namespace dtk {
namespace {

constexpr auto kPollPeriod = std::chrono::milliseconds(100);
constexpr double kWorkWorthAThread = 1 << 20;

struct Stopped {};

thread_local size_t this_thread_number = 0;

struct Registry {
  std::mutex lock;
  std::unordered_set<std::mutex*> members;
};

// Never destroyed: mutexes may outlive static destructors.
Registry& registry() {
  static Registry* const only = new Registry;
  return *only;
}

void lock_all() {
  registry().lock.lock();
  for (std::mutex* member : registry().members) member->lock();
}

void unlock_all() {
  for (std::mutex* member : registry().members) member->unlock();
  registry().lock.unlock();
}

[[maybe_unused]] const int kForkHandlers = pthread_atfork(lock_all, unlock_all, unlock_all);

}  // namespace

struct WorkerContext::Shared {
  size_t items, threads;
  std::atomic<size_t> next{0};
  std::atomic<bool> stop{false};
};

// Long runs at first, because threads that write to the same fresh huge page each pay to clear it.
// Short runs at the end, so that all finish together.
bool WorkerContext::claim() {
  const size_t taken = std::min(shared_.next.load(std::memory_order_relaxed), shared_.items);
  const size_t run = std::max<size_t>(1, (shared_.items - taken) / (4 * shared_.threads));
  const size_t first = shared_.next.fetch_add(run, std::memory_order_relaxed);
  if (first >= shared_.items) return false;
  item_ = first;
  run_end_ = std::min(first + run, shared_.items);
  return true;
}

void WorkerContext::check() {
  work_ = 0;
  if (shared_.stop.load(std::memory_order_relaxed)) throw Stopped{};
  if (!polled_ || !polled_->poll) return;
  if (std::chrono::steady_clock::now() - last_poll_ < kPollPeriod) return;
  polled_->poll();
  last_poll_ = std::chrono::steady_clock::now();
}

void run_parallel(const Job& job, size_t items, double cost,
                  const std::function<void(WorkerContext&)>& body) {
  if (items == 0) return;
  const size_t threads = size_t(
      std::max(1.0, std::min({double(job.threads), double(items), cost / kWorkWorthAThread})));
  WorkerContext::Shared shared{items, threads};

  std::mutex lock;
  std::condition_variable finished;
  size_t helpers_done = 0;
  std::exception_ptr failure;
  const auto guarded = [&](const auto& action) {
    try {
      action();
    } catch (const Stopped&) {
    } catch (...) {
      const std::lock_guard guard(lock);
      if (!failure) failure = std::current_exception();
      shared.stop = true;
    }
  };
  const auto work = [&](const Job* polled) {
    WorkerContext worker(shared, polled);
    guarded([&] { body(worker); });
  };

  std::vector<std::thread> helpers;
  helpers.reserve(threads - 1);
  try {
    while (helpers.size() + 1 < threads) {
      helpers.emplace_back([&, number = helpers.size() + 1] {
        this_thread_number = number;
        work(nullptr);
        const std::lock_guard guard(lock);
        ++helpers_done;
        finished.notify_one();
      });
    }
  } catch (const std::system_error&) {
    // The system has no more threads to give. Those that started share all the items.
  }
  work(&job);
  for (;;) {
    std::unique_lock guard(lock);
    if (finished.wait_for(guard, kPollPeriod, [&] { return helpers_done == helpers.size(); }))
      break;
    guard.unlock();
    if (job.poll && !shared.stop) guarded(job.poll);
  }
  for (std::thread& helper : helpers) helper.join();
  if (failure) std::rethrow_exception(failure);
}

size_t thread_number() { return this_thread_number; }

ForkSafeMutex::ForkSafeMutex() {
  const std::lock_guard guard(registry().lock);
  registry().members.insert(this);
}

ForkSafeMutex::~ForkSafeMutex() {
  const std::lock_guard guard(registry().lock);
  registry().members.erase(this);
}

}  // namespace dtk
