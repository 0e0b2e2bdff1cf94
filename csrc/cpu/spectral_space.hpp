// The shuffles and the vectors of signs with which the spectral method folds several children at
// once.
//
// With L and R the two shuffles, and leaving out a factor of 1/√2 for each binding:
//
//   ((u ⊗ c1) ⊗ c2) ⊗ c3 = LLL(u) · LLR(c1) · LR(c2) · R(c3)
//
// So each factor needs one composed shuffle. That also lets vectors of signs put off a shuffle of
// their own, which on bits is the dearest step:
//
//   head(n)        = L(x(n) · σ)                      with σ = L⁻¹R(x("separator"))
//   head(n) ⊗ x(w) = R(W(x(n)) · W(σ) · x(w))         with W = R⁻¹LL
//
// A head is kept without that L, and s(n) and x(n) of a tagged word without that R. If such a
// word is the first child, head(n) ⊗ up(c1) = RR(R⁻¹W(x(n) · σ) · up(c1)) is done on bits too.
#pragma once

#include <vector>

#include "cpu/block_tables.hpp"
#include "encoder.hpp"

namespace dtk::cpu {

class SpectralSpace {
 public:
  static constexpr size_t kMostChildren = SpectralStep<float>::kMostFactors - 1;

  // What is kept of a label that heads a fold.
  struct Tag {
    uint32_t* head;                // packed; its two vectors of signs add up to x(n) · σ
    uint8_t *x, *x_for_sum;        // x(n) and R⁻¹(x(n))
    uint8_t* turn_of_word;         // by W(x(n) · σ)
    uint8_t* turn_of_first_child;  // by R⁻¹W(x(n) · σ), packed with itself
  };

  explicit SpectralSpace(const Settings& settings)
      : SpectralSpace(settings, bin_shuffle(settings.dim, settings.seed, kLeft),
                      bin_shuffle(settings.dim, settings.seed, kRight)) {}

  size_t blocks() const { return blocks_; }
  size_t bytes() const { return bytes_; }  // of a vector of signs; a packed pair takes twice that

  // The shuffle of a factor that `later` more children follow.
  BlockShuffle of_prefix(size_t later) const { return of_prefix_[later - 1].view(); }
  BlockShuffle of_head(size_t later) const { return of_prefix(later + 1); }
  BlockShuffle of_child(size_t later) const { return of_child_[later].view(); }
  BlockShuffle of_tagged_word(size_t later) const { return of_tagged_word_[later].view(); }

  size_t tag_bytes() const { return 10 * bytes_; }
  Tag tag_at(void* memory) const {
    uint8_t* signs = static_cast<uint8_t*>(memory) + 2 * bytes_;
    return {static_cast<uint32_t*>(memory), signs, signs + bytes_, signs + 2 * bytes_,
            signs + 4 * bytes_};
  }

  // Vectors on the way borrow the room of those that are made later.
  void make_tag(uint64_t key, const Tag& tag) const {
    loops_.draw_signs(tag.x, key, bytes_);
    // 2 = (1 + i) + (1 - i).
    uint8_t *first = tag.x_for_sum, *second = tag.turn_of_word;
    for (size_t byte = 0; byte < bytes_; ++byte) {
      first[byte] = 0;
      second[byte] = byte % 2 ? 0xFF : 0;
    }
    loops_.multiply_signs(first, tag.x, sigma_.get(), first, bytes_);
    loops_.multiply_signs(second, tag.x, sigma_.get(), second, bytes_);
    // They cancel in a spare block, so every product with the head is zero there.
    for (size_t byte = dim_ / 8; byte < 2 * blocks_; ++byte) second[byte] = ~first[byte];
    loops_.pack_signs(tag.head, first, second, blocks_);

    uint8_t *x_for_product = tag.x_for_sum, *x_for_first_word = tag.turn_of_word;
    loops_.shuffle_signs(x_for_product, tag.x, to_word_.view(), bytes_);
    pack_for_first_word(x_for_first_word, x_for_product, tag.turn_of_first_child);
    // A turn treats each bit alike, so it takes packed signs as they are.
    loops_.make_turn(tag.turn_of_first_child, x_for_first_word, sigma_for_first_word_.get(),
                     2 * bytes_);
    loops_.make_turn(tag.turn_of_word, x_for_product, sigma_for_product_.get(), bytes_);
    loops_.shuffle_signs(tag.x_for_sum, tag.x, undo_right_.view(), bytes_);
  }

  // Writes the signs of the tagged word's s(n), and packs them with those of its x(n).
  void tag_word(const Tag& tag, uint64_t word_key, uint8_t* s, uint32_t* packed) const {
    loops_.turn_drawn_signs(s, packed, tag.turn_of_word, word_key, tag.x_for_sum, bytes_);
  }

  // Multiplies a first child's packed signs by head(n)/√2. Those cannot be zero in a spare block,
  // so if there is one, it does nothing and returns false.
  bool absorb_head(const Tag& tag, uint32_t* tagged_word) const {
    if (dim_ != blocks_ * kBlockReals) return false;
    loops_.turn_signs(reinterpret_cast<uint8_t*>(tagged_word), tag.turn_of_first_child, 2 * bytes_);
    return true;
  }

 private:
  SpectralSpace(const Settings& settings, const BinShuffle& left, const BinShuffle& right)
      : dim_(settings.dim),
        blocks_(blocks_with_spare(dim_)),
        bytes_(sign_bytes(dim_)),
        of_prefix_(followed_by_left(left, left, kMostChildren + 1)),
        of_child_(followed_by_left(right, left, kMostChildren)),
        of_tagged_word_(followed_by_left(compose(right, right), left, kMostChildren)),
        undo_right_(inverse(right)),
        to_word_(compose(inverse(right), compose(left, left))),
        sigma_(bytes_),
        sigma_for_product_(bytes_),
        sigma_for_first_word_(2 * bytes_) {
    const Buffer<uint8_t> separator(bytes_);
    loops_.draw_signs(separator.get(), separator_key(settings), bytes_);
    const BlockTables to_sigma(compose(inverse(left), right));
    loops_.shuffle_signs(sigma_.get(), separator.get(), to_sigma.view(), bytes_);
    loops_.shuffle_signs(sigma_for_product_.get(), sigma_.get(), to_word_.view(), bytes_);
    pack_for_first_word(sigma_for_first_word_.get(), sigma_for_product_.get(), separator.get());
  }

  void pack_for_first_word(uint8_t* out, const uint8_t* for_product, uint8_t* scratch) const {
    loops_.shuffle_signs(scratch, for_product, undo_right_.view(), bytes_);
    loops_.pack_signs(reinterpret_cast<uint32_t*>(out), scratch, scratch, blocks_);
  }

  // `first`, followed by `left` none, one and more times.
  static std::vector<BlockTables> followed_by_left(BinShuffle first, const BinShuffle& left,
                                                   size_t count) {
    std::vector<BlockTables> tables;
    for (; tables.size() < count; first = compose(left, first)) tables.emplace_back(first);
    return tables;
  }

  const Loops<float>& loops_ = loops<float>();  // those on bits serve either type
  size_t dim_, blocks_, bytes_;
  std::vector<BlockTables> of_prefix_, of_child_, of_tagged_word_;
  BlockTables undo_right_, to_word_;
  Buffer<uint8_t> sigma_, sigma_for_product_, sigma_for_first_word_;
};

}  // namespace dtk::cpu
