// Threads that parse stretches of bracket files while the caller reads on. They live as long as
// one reading does.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "reading/bracket_file.hpp"

namespace dtk {

struct Stretch {
  std::string source;
  bool unlabelled;
  std::string text;
  Ending ending;
  std::optional<BracketFile::Guess> guess;
};

class ParseAhead {
 public:
  // The caller counts as one of the threads.
  explicit ParseAhead(size_t threads) : most_helpers_(threads - 1) {}
  ~ParseAhead() { close(); }

  // Ends the other threads.
  void close();

  void push(Stretch stretch);
  // The oldest stretch, with its guess made. The caller parses others while it waits.
  Stretch pop();

 private:
  // Waking a thread costs as much as parsing several kilobytes.
  static constexpr size_t kBytesWorthAHelper = 100'000;

  struct Task {
    Stretch stretch;
    bool done = false;
  };

  void help();
  void run_next(std::unique_lock<std::mutex>& held);

  size_t most_helpers_;
  std::vector<std::thread> helpers_;
  std::mutex lock_;
  std::condition_variable pushed_, finished_;
  std::deque<Task> tasks_;
  size_t started_ = 0;  // of tasks_, from the front
  size_t bytes_since_waking_ = 0;
  bool closing_ = false;
};

}  // namespace dtk
