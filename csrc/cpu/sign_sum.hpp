// A sum of vectors of signs that stays in bits until it is wanted.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "cpu/loops.hpp"
#include "cpu/memory.hpp"

namespace dtk::cpu {

// Like a binary number. Digit d holds one or two vectors that count 2^d times, and a third carries.
class SignSum {
 public:
  explicit SignSum(size_t bytes) : bytes_(bytes), next_(bytes) {}

  bool is_empty() const { return digits_.empty() || digits_[0].count == 0; }

  // Where to write a vector before add().
  uint8_t* next() const { return next_.get(); }

  void add() {
    for (size_t d = 0;; ++d) {
      if (d == digits_.size()) digits_.push_back({{Signs(bytes_), Signs(bytes_)}, 0});
      auto& [held, count] = digits_[d];
      if (count < 2) return std::swap(held[count++], next_);
      loops_.carry_signs(held[0].get(), next_.get(), held[1].get(), bytes_);
      count = 1;
    }
  }

  // Calls take(signs, multiple) for each vector of the sum, which then is empty. The buffers
  // keep what `take` leaves in them until the next add().
  template <class Take>
  void drain(Take take) {
    for (size_t d = 0; d < digits_.size(); ++d) {
      auto& [held, count] = digits_[d];
      while (count > 0) take(held[--count], size_t{1} << d);
    }
  }

 private:
  using Signs = Buffer<uint8_t>;
  struct Digit {
    Signs held[2];
    size_t count;
  };

  const Loops<float>& loops_ = loops<float>();  // those on bits serve either type
  size_t bytes_;
  Signs next_;
  std::vector<Digit> digits_;
};

}  // namespace dtk::cpu
