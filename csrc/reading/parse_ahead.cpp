#include "reading/parse_ahead.hpp"

#include <new>
#include <stdexcept>
#include <system_error>

#include "parallel.hpp"

namespace dtk {

void ParseAhead::close() {
  {
    const std::lock_guard held(lock_);
    closing_ = true;
  }
  pushed_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
  helpers_.clear();
}

void ParseAhead::push(Stretch stretch) {
  std::unique_lock held(lock_);
  bytes_since_waking_ += stretch.text.size();
  tasks_.push_back({std::move(stretch)});
  if (bytes_since_waking_ < kBytesWorthAHelper) return;
  bytes_since_waking_ = 0;
  held.unlock();
  pushed_.notify_one();
  try {
    if (helpers_.size() < most_helpers_) {
      helpers_.reserve(helpers_.size() + 1);  // so that no exception drops a running thread
      helpers_.push_back(start_thread([this] { help(); }));
    }
  } catch (const std::system_error&) {
    most_helpers_ = helpers_.size();  // the system has no more threads to give
  }
}

Stretch ParseAhead::pop() {
  std::unique_lock held(lock_);
  if (tasks_.empty()) throw std::logic_error("no stretch was pushed");
  while (!tasks_.front().done) {
    if (started_ < tasks_.size()) {
      run_next(held);
    } else {
      finished_.wait(held);
    }
  }
  Stretch stretch = std::move(tasks_.front().stretch);
  tasks_.pop_front();
  --started_;
  return stretch;
}

void ParseAhead::help() {
  std::unique_lock held(lock_);
  for (;;) {
    pushed_.wait(held, [&] { return closing_ || started_ < tasks_.size(); });
    if (closing_) return;
    run_next(held);
    finished_.notify_one();
  }
}

void ParseAhead::run_next(std::unique_lock<std::mutex>& held) {
  Task& task = tasks_[started_++];  // a deque's ends can change without moving it
  held.unlock();
  try {
    auto& [source, unlabelled, text, ending, guess] = task.stretch;
    guess = BracketFile::guess(source, unlabelled, text, ending);
  } catch (const std::bad_alloc&) {
    // With no guess, the thread that reads the file meets the same error, and can report it.
  }
  held.lock();
  task.done = true;
}

}  // namespace dtk
