// The two bindings and their adjoints on plain arrays, for the tape and for plans.
//
// An array has padded_length() numbers, and a vector in it is unit() times its first length() of
// them.
//
//   prepare(side, x)     turns x into an operand
//   prepare_head(x)      the same for a head, which is a left operand many times
//   bind(left, right)    `gain` times their product. It returns about its norm.
//   bind_fresh(…)        the same, tuned for operands that the processor's cache still holds
//   pull(left, right)    the adjoint of bind. It returns about the norms of both gradients.
//   dot(g, x)            the dot product of a gradient and a vector
//   settle_head(sum)     finishes the gradients that pull has summed for a head
//
// Gradients are held mirrored: reversed for convolution, conjugated for spectral. The adjoint of a
// product is then the same kind of product, followed by the inverse shuffle.
#pragma once

#include <algorithm>
#include <cmath>
#include <string_view>
#include <vector>

#include "cpu/block_tables.hpp"
#include "cpu/convolver.hpp"
#include "cpu/labels.hpp"
#include "cpu/sign_products.hpp"
#include "encoder.hpp"

namespace dtk::cpu {

// An operand. With no data, it is the hashed label `key` of an algebra that kDrawsWords.
template <class T>
struct Factor {
  const T* data = nullptr;
  uint64_t key = 0;
  bool is_head = false;
  SignPair<T> signs{};  // in place of the label, for the right operand of bind_fresh
};

struct Norms {
  double left, right;
};

template <class T>
class ConvolutionAlgebra {
 public:
  using Scalar = T;
  static constexpr size_t kCostPerCoordinate = 16;
  static constexpr bool kDrawsWords = false, kClosesInOnePass = false, kIsWorthKeeping = true;

  explicit ConvolutionAlgebra(const Settings& settings)
      : seed_(settings.seed),
        convolver_(settings.dim, settings.seed),
        adjoint_shuffles_{mirrored_inverse(coordinate_shuffle(settings.dim, seed_, kLeft)),
                          mirrored_inverse(coordinate_shuffle(settings.dim, seed_, kRight))} {}

  size_t length() const { return convolver_.dim(); }
  size_t padded_length() const { return convolver_.stride(); }
  double unit() const { return 1; }

  void draw(uint64_t key, T* out, T*) const { draw_label(seed_, key, length(), out); }

  void transform(Side side, const T* x, T* out, T* scratch) const {
    convolver_.transform(side, x, out, scratch);
  }
  void prepare(Side side, T* x, T* scratch) const { transform(side, x, x, scratch); }
  void prepare_head(T* x, T* scratch) const { prepare(kLeft, x, scratch); }
  double bind(Factor<T> left, Factor<T> right, double gain, T* out, T* scratch) const {
    return convolver_.convolve(left.data, right.data, gain, out, scratch);
  }
  double bind_fresh(Factor<T> left, Factor<T> right, double gain, T* out, T* scratch) const {
    return bind(left, right, gain, out, scratch);
  }

  void mirror(const T* x, T* out) const {
    out[0] = x[0];
    std::reverse_copy(x + 1, x + length(), out + 1);
  }
  double dot(const T* g, const T* x, T* scratch) const {
    mirror(x, scratch);
    return loops_.dot(g, scratch, length());
  }

  Norms pull(Factor<T> left, Factor<T> right, const Pullback<T>& pull, T* scratch,
             T* spectrum) const {
    T* g = pull.g;
    if (pull.x_sum) loops_.combine(pull.x_sum, 1, pull.x_sum, pull.to_x_sum, g, length());
    if (pull.extra) loops_.combine(g, pull.of_g, g, pull.of_extra, pull.extra, length());
    convolver_.forward(g, spectrum);
    Norms norms{};
    if (pull.of_right)
      norms.right = convolver_.multiply(spectrum, left.data, pull.right_gain, g, pull.upcoming[1]);
    if (pull.of_left && left.is_head) {
      convolver_.multiply(spectrum, right.data, 1, scratch, pull.upcoming[0]);
      loops_.combine(pull.of_left, 1, pull.of_left, pull.left_gain, scratch, padded_length());
    } else if (pull.of_left) {
      norms.left =
          convolver_.multiply(spectrum, right.data, pull.left_gain, scratch, pull.upcoming[0]);
      settle(kLeft, scratch, pull.of_left, spectrum);
    }
    if (pull.of_right) settle(kRight, g, pull.of_right, spectrum);
    return norms;
  }
  void settle_head(T* sum, T* scratch) const { settle(kLeft, sum, sum, scratch); }

 private:
  void settle(Side side, T* product, T* out, T* scratch) const {
    convolver_.backward(product, scratch);
    loops_.gather(out, scratch, adjoint_shuffles_[side].data(), length(), nullptr);
  }

  const Loops<T>& loops_ = loops<T>();
  uint64_t seed_;
  Convolver<T> convolver_;
  std::vector<uint32_t> adjoint_shuffles_[2];
};

// As in SpectralMethod, a label is a vector of 1 and -1, and a norm is a root mean square.
template <class T>
class SpectralAlgebra {
 public:
  using Scalar = T;
  static constexpr size_t kCostPerCoordinate = 2;
  static constexpr bool kDrawsWords = true, kClosesInOnePass = true;
  // Writing a product to memory and reading it back takes longer than computing it again.
  static constexpr bool kIsWorthKeeping = false;

  explicit SpectralAlgebra(const Settings& settings)
      : SpectralAlgebra(settings.dim, bin_shuffle(settings.dim, settings.seed, kLeft),
                        bin_shuffle(settings.dim, settings.seed, kRight)) {}

  size_t length() const { return padded_length(); }  // the spare block is zero in every vector
  size_t padded_length() const { return blocks_ * kBlockReals; }
  double unit() const { return 1 / std::sqrt(double(dim_)); }

  void draw(uint64_t key, T* out, T* scratch) const {
    std::fill_n(out, padded_length(), T(0));
    loops_.add_signs(out, 1, label_signs(key, scratch).first, blocks_);
    std::fill(out + dim_, out + padded_length(), T(0));
  }

  void prepare(Side, T*, T*) const {}
  void prepare_head(T* x, T* scratch) const { shuffle(shuffles_[kLeft], x, scratch); }
  double bind(Factor<T> left, Factor<T> right, double gain, T* out, T* scratch) const {
    return close(left, right, gain, nullptr, 0, nullptr, 0, out, scratch);
  }
  double bind_fresh(Factor<T> left, Factor<T> right, double gain, T* out, T* scratch) const {
    SpectralStep<T> step{};
    step.blocks = blocks_;
    step.factor_count = 2;
    step.factors[0] = {shuffles_[kLeft].view(), left.data, nullptr, 0, 0};
    step.factors[1] = {shuffles_[kRight].view(), right.data, nullptr, 0, 0};
    if (!right.data) {
      const SignPair<T> pair = right.signs.first ? right.signs : label_signs(right.key, scratch);
      step.factors[1] = {shuffles_[kRight].view(), nullptr, packed(pair, scratch), pair.of_first,
                         pair.of_second};
    }
    step.gain = T(gain * M_SQRT1_2);
    step.out = out;
    return norm(loops_.spectral_bind(step));
  }
  SignProducts sign_products() const {
    return {dim_, shuffles_[kLeft].view(), shuffles_[kRight].view()};
  }
  // With p the product: out = gain·p + of_x·x, and total += to_total·p unless that is null.
  double close(Factor<T> left, Factor<T> right, double gain, const T* x, double of_x, T* total,
               double to_total, T* out, T* scratch) const {
    return norm(
        loops_.tape_bind({blocks_, operand(kLeft, left, scratch), operand(kRight, right, scratch),
                          x, out, total, T(gain * M_SQRT1_2), T(of_x), T(to_total * M_SQRT1_2)}));
  }

  void mirror(const T* x, T* out) const {
    for (size_t block = 0; block < padded_length(); block += kBlockReals) {
      std::copy_n(x + block, kBlockBins, out + block);
      for (size_t i = block + kBlockBins; i < block + kBlockReals; ++i) out[i] = -x[i];
    }
  }
  double dot(const T* g, const T* x, T*) const { return loops_.conjugate_dot(g, x, blocks_); }

  Norms pull(Factor<T> left, Factor<T> right, Pullback<T> pull, T* scratch, T*) const {
    pull.left_gain *= T(M_SQRT1_2);
    pull.right_gain *= T(M_SQRT1_2);
    const auto squares = loops_.tape_pull(
        {blocks_, operand(kLeft, left, scratch), operand(kRight, right, scratch), pull});
    return {norm(squares.left), norm(squares.right)};
  }
  void settle_head(T* sum, T* scratch) const { shuffle(inverses_[kLeft], sum, scratch); }

 private:
  SpectralAlgebra(size_t dim, const BinShuffle& left, const BinShuffle& right)
      : dim_(dim),
        blocks_(blocks_with_spare(dim)),
        shuffles_{BlockTables(left), BlockTables(right)},
        inverses_{BlockTables(inverse(left)), BlockTables(inverse(right))} {}

  double norm(T squares) const { return std::sqrt(squares / double(padded_length())); }

  // Any array has room for a label's signs, and for a packed pair after them.
  SignPair<T> label_signs(uint64_t key, T* scratch) const {
    auto* bits = reinterpret_cast<uint8_t*>(scratch);
    loops_.draw_signs(bits, key, sign_bytes(dim_));
    return {bits, bits, 1, 0};
  }
  const uint32_t* packed(const SignPair<T>& pair, T* scratch) const {
    auto* words = reinterpret_cast<uint32_t*>(scratch + sign_bytes(dim_) / sizeof(T));
    loops_.pack_signs(words, pair.first, pair.second, blocks_);
    return words;
  }

  // Only a right operand can be signs.
  TapeOperand<T> operand(Side side, Factor<T> factor, T* scratch) const {
    TapeOperand<T> result{factor.data, nullptr, factor.is_head, shuffles_[side].view(),
                          inverses_[side].view().lanes};
    if (!factor.data) result.signs = packed(label_signs(factor.key, scratch), scratch);
    return result;
  }

  void shuffle(const BlockTables& tables, T* x, T* scratch) const {
    loops_.shuffle_bins(scratch, x, tables.view(), blocks_);
    std::copy_n(scratch, padded_length(), x);
  }

  const Loops<T>& loops_ = loops<T>();
  size_t dim_, blocks_;
  BlockTables shuffles_[2], inverses_[2];
};

}  // namespace dtk::cpu
