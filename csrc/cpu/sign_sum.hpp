// A sum of vectors of signs that stays in bits until it is wanted.
#pragma once

#include <utility>
#include <vector>

#include "cpu/loops.hpp"
#include "cpu/memory.hpp"

namespace dtk::cpu {

// Like a binary number. Digit d holds one or two vectors that count 2^d times, and a third carries.
class SignSum {
 public:
  static constexpr size_t kDigits = 32, kMostVectors = 2 * kDigits;  // more than a row needs

  explicit SignSum(size_t bytes) : bytes_(bytes), next_(allocate()) {}

  bool is_empty() const { return digits_[0].count == 0; }

  // Where to write a vector before add().
  uint8_t* next() const { return next_; }

  void add() {
    Digit* digit = digits_;
    for (; digit->count == 2; digit++->count = 1) {
      loops_.carry_signs(digit->held[0], next_, digit->held[1], bytes_);
    }
    std::swap(digit->held[digit->count++], next_);
    if (!next_) next_ = allocate();
  }

  // Calls take(signs, multiple) for each vector of the sum, shuffled. The sum then is empty, and
  // the vectors last until the next add().
  template <class Take>
  void drain(BlockShuffle shuffle, Take take) {
    for (size_t d = 0; digits_[d].count > 0; ++d) {
      auto& [held, count] = digits_[d];
      while (count > 0) {
        loops_.shuffle_signs(next_, held[--count], shuffle, bytes_);
        std::swap(held[count], next_);
        take(held[count], size_t{1} << d);
      }
    }
  }

 private:
  struct Digit {
    uint8_t* held[2];
    size_t count;
  };

  __attribute__((noinline)) uint8_t* allocate() { return buffers_.emplace_back(bytes_).get(); }

  const Loops<float>& loops_ = loops<float>();  // those on bits serve either type
  size_t bytes_;
  std::vector<Buffer<uint8_t>> buffers_;
  uint8_t* next_;
  Digit digits_[kDigits] = {};
};

}  // namespace dtk::cpu
