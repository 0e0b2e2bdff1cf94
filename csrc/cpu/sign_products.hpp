// Under the spectral method, (x(a) ⊗ x(b)) ⊗ x(c) of hashed labels is a vector of signs again. In a
// plan that is a tag's head with its word, which is a third of a treebank's products.
#pragma once

#include <array>
#include <optional>

#include "cpu/block_tables.hpp"
#include "hash.hpp"

namespace dtk::cpu {

using LabelPair = std::array<uint64_t, 2>;  // their keys

// One thread's own. It remembers the pairs (a, b) that it met last, already shuffled.
class SignProducts {
 public:
  SignProducts(size_t dim, BlockShuffle left, BlockShuffle right)
      : bytes_(sign_bytes(dim)),
        left_(left),
        right_(right),
        shuffled_pairs_(kRemembered * 2 * bytes_),
        work_(2 * bytes_) {}

  void multiply(LabelPair pair, uint64_t c, uint8_t* out) {
    const uint8_t* a = shuffled(pair);
    draw_shuffled(c, right_, out);
    loops_.multiply_signs(out, a, a + bytes_, out, bytes_);
  }

 private:
  static constexpr size_t kRemembered = 128;

  // Both labels' signs as they lie in the left operand, one after the other.
  const uint8_t* shuffled(LabelPair pair) {
    const size_t place = mix(pair[0] + 2 * pair[1]) % kRemembered;
    uint8_t *signs = shuffled_pairs_.get() + place * 2 * bytes_, *once = work_.get() + bytes_;
    if (pairs_[place] == pair) return signs;
    pairs_[place] = pair;
    draw_shuffled(pair[0], left_, once);
    loops_.shuffle_signs(signs, once, left_, bytes_);
    draw_shuffled(pair[1], right_, once);
    loops_.shuffle_signs(signs + bytes_, once, left_, bytes_);
    return signs;
  }

  void draw_shuffled(uint64_t key, BlockShuffle shuffle, uint8_t* out) const {
    loops_.draw_signs(work_.get(), key, bytes_);
    loops_.shuffle_signs(out, work_.get(), shuffle, bytes_);
  }

  const Loops<float>& loops_ = loops<float>();  // those on bits serve either type
  const size_t bytes_;
  const BlockShuffle left_, right_;
  std::array<std::optional<LabelPair>, kRemembered> pairs_;
  Buffer<uint8_t> shuffled_pairs_, work_;
};

}  // namespace dtk::cpu
