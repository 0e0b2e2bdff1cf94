// Threads that work for the one that queues a GPU's work, and live for one call. Unlike those of
// run_parallel, they go on while the caller does something else.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <future>
#include <system_error>
#include <thread>
#include <vector>

#include "parallel.hpp"

namespace dtk::cuda {

// Only the thread that made it may call it. A job of one thread runs its tasks on that thread.
class Crew {
 public:
  explicit Crew(const Job& job) : job_(job) {}
  ~Crew() { stop(); }

  size_t size() const { return std::max<size_t>(job_.threads, 1); }

  // Whatever the task uses must outlast the crew.
  template <class Task>
  auto start(Task task) {
    return enqueue(std::move(task), false);
  }

  // The task's result, or its exception.
  template <class Result>
  Result wait(std::future<Result>& result) {
    do {
      poll();
    } while (result.wait_for(kPollPeriod) == std::future_status::timeout);
    return result.get();
  }

  // Calls body(i) for each item, ahead of the tasks that have not begun, and waits. The cost is in
  // arithmetic operations. After an exception the crew is of no more use.
  template <class Body>
  void for_each(size_t items, size_t cost_of_an_item, Body body) {
    const size_t at_once = std::max<size_t>(1, kCostOfATask / cost_of_an_item);
    const auto run_from = [&](size_t first) {
      for (size_t i = first; i < std::min(first + at_once, items); ++i) body(i);
    };
    if (items <= at_once) return run_from(0);
    try {
      std::vector<std::future<void>> tasks;
      for (size_t first = 0; first < items; first += at_once) {
        tasks.push_back(enqueue([&, first] { run_from(first); }, true));
      }
      // Each went to the front, so the first ends about last, and this seldom sleeps twice.
      for (std::future<void>& task : tasks) wait(task);
    } catch (...) {
      stop();
      throw;
    }
  }

  // Lets the job be stopped, about ten times a second.
  void poll() {
    if (!job_.poll || Clock::now() - last_poll_ < kPollPeriod) return;
    job_.poll();
    last_poll_ = Clock::now();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr auto kPollPeriod = std::chrono::milliseconds(100);
  static constexpr size_t kCostOfATask = 1 << 20;

  template <class Task>
  std::future<std::invoke_result_t<Task>> enqueue(Task task, bool is_urgent) {
    std::unique_lock guard(lock_);
    if (tasks_.size() >= idle_) hire();
    if (threads_.empty()) return std::async(std::launch::deferred, std::move(task));
    const auto packaged =
        std::make_shared<std::packaged_task<std::invoke_result_t<Task>()>>(std::move(task));
    auto result = packaged->get_future();
    tasks_.insert(is_urgent ? tasks_.begin() : tasks_.end(), [packaged] { (*packaged)(); });
    guard.unlock();
    has_news_.notify_one();
    return result;
  }

  void hire() {
    if (size() == 1 || threads_.size() == size()) return;
    try {
      threads_.reserve(threads_.size() + 1);  // so that no exception drops a running thread
      threads_.push_back(start_thread([this] { work(); }));
      ++idle_;
    } catch (const std::system_error&) {
      // The system has no more threads to give. Those that started, or the caller, do it all.
    }
  }

  void work() {
    for (std::unique_lock guard(lock_);; ++idle_) {
      has_news_.wait(guard, [&] { return is_stopped_ || !tasks_.empty(); });
      if (is_stopped_) return;
      const std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      --idle_;
      guard.unlock();
      task();
      guard.lock();
    }
  }

  // Waits for the tasks that have begun. The others never run.
  void stop() {
    {
      const std::lock_guard guard(lock_);
      is_stopped_ = true;
    }
    has_news_.notify_all();
    for (std::thread& thread : threads_) thread.join();
    threads_.clear();
  }

  const Job& job_;
  Clock::time_point last_poll_ = Clock::now();
  std::vector<std::thread> threads_;

  std::mutex lock_;  // for what follows
  std::condition_variable has_news_;
  std::deque<std::function<void()>> tasks_;
  size_t idle_ = 0;
  bool is_stopped_ = false;
};

}  // namespace dtk::cuda
