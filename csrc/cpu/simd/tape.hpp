// The spectral binding on the tape, and its adjoint. Each is one pass, a block at a time.
#pragma once

#include "cpu/simd/spectral.hpp"

namespace dtk::cpu {
namespace {

// The bins of one block, or of two where a register holds that many.
template <class T>
struct Block {
  using B = Bins<T>;
  using V = typename B::V;
  static constexpr size_t kParts = 8 / B::kPart, kBlocks = B::kBlocks;
  // The tape outgrows the nearer caches, so reads fetch ahead. The forward pass is faster if
  // only its shuffled reads do.
  static constexpr size_t kBytesAhead = 1024;
  static constexpr T kSignValues[4] = {1, -1, 1, -1};

  template <class Make>
  static Block of(Make make) {
    Block block;
#pragma GCC unroll 4
    for (size_t part = 0; part < kParts; ++part) block.parts[part] = make(part);
    return block;
  }
  template <bool kFetchesAhead = true>
  static Block read(const T* x) {
    for (size_t byte = 0; kFetchesAhead && byte < kBlocks * 16 * sizeof(T); byte += 64) {
      __builtin_prefetch(reinterpret_cast<const char*>(x) + kBytesAhead + byte);
    }
    return of([&](size_t part) { return B::read(x, 0, part); });
  }
  template <bool kFetchesAhead = true>
  static Block read(const TapeOperand<T>& x, size_t block) {
    if (x.signs) {
      return of(
          [&](size_t part) { return B::unpacked(x.signs, kSignValues, x.shuffle, block, part); });
    }
    if (x.is_shuffled) return read<kFetchesAhead>(x.data + 16 * block);
    for (size_t i = 0; i < kBlocks; ++i) {
      __builtin_prefetch(x.data + 16 * size_t(x.shuffle.sources[block + i + kSourcesAhead]));
    }
    return of([&](size_t part) { return B::shuffled(x.data, x.shuffle, block, part); });
  }

  void write(T* x) const {
#pragma GCC unroll 4
    for (size_t part = 0; part < kParts; ++part) {
      B::lay_out(parts[part], 0, part,
                 [&](size_t offset, V values, int) { store(x + offset, values); });
    }
  }
  // Puts it where the operand's block `block` came from.
  void write_back(T* x, const TapeOperand<T>& operand, size_t block) const {
    B::put_back(x, parts, operand.shuffle, operand.inverse_lanes, block);
  }
  template <bool kFetchesAhead = true>
  void add_to(T* x, T factor) const {
    (read<kFetchesAhead>(x) + *this * factor).write(x);
  }
  void add_squares(V& sum) const {
    for (const auto& z : parts) sum += z.real * z.real + z.imaginary * z.imaginary;
  }

  template <class Other>
  Block operator*(const Other& other) const {
    if constexpr (std::is_same_v<Other, T>) {
      return of([&](size_t part) { return parts[part] * other; });
    } else {
      return of([&](size_t part) { return parts[part] * other.parts[part]; });
    }
  }
  Block operator+(const Block& other) const {
    return of([&](size_t part) { return parts[part] + other.parts[part]; });
  }

  Complex<V> parts[kParts];
};

// Calls visit with the flag as a constant, so that each case gets a loop with no branch on it.
template <class Visit>
auto with_constant(bool flag, Visit visit) {
  return flag ? visit(std::true_type{}) : visit(std::false_type{});
}

template <class T, class Step, class Loop>
auto for_kinds_of_operand(const Step& given, Loop loop) {
  return with_constant(given.left.is_shuffled, [&](auto is_head) {
    return with_constant(given.right.signs, [&](auto has_signs) {
      Step step = given;
      step.left.signs = nullptr;
      step.left.is_shuffled = is_head;
      step.right.is_shuffled = false;
      if (!has_signs) step.right.signs = nullptr;
      if (has_signs && !step.right.signs) __builtin_unreachable();
      return loop(step);
    });
  });
}

template <class T>
__attribute__((flatten)) T tape_bind(const TapeStep<T>& given) {
  return for_kinds_of_operand<T>(given, [](const TapeStep<T> step) {
    typename Block<T>::V squares{};
    for (size_t block = 0; block < step.blocks; block += Block<T>::kBlocks) {
      const size_t at = 16 * block;
      const auto product =
          Block<T>::template read<false>(step.left, block) * Block<T>::read(step.right, block);
      auto out = product * step.gain;
      if (step.total) product.template add_to<false>(step.total + at, step.to_total);
      if (step.x) out = out + Block<T>::template read<false>(step.x + at) * step.of_x;
      out.write(step.out + at);
      out.add_squares(squares);
    }
    return sum_lanes(squares);
  });
}

template <class T>
__attribute__((flatten)) typename Loops<T>::Pair tape_pull(const TapePullback<T>& given) {
  return for_kinds_of_operand<T>(given, [](const TapePullback<T> step) {
    const Pullback<T>& pull = step.pull;
    typename Block<T>::V left_squares{}, right_squares{};
    for (size_t block = 0; block < step.blocks; block += Block<T>::kBlocks) {
      const size_t at = 16 * block;
      auto g = Block<T>::read(pull.g + at);
      if (pull.x_sum) g.add_to(pull.x_sum + at, pull.to_x_sum);
      if (pull.extra) g = g * pull.of_g + Block<T>::read(pull.extra + at) * pull.of_extra;
      // Both are read first, since their gradients may take their places.
      const auto right = Block<T>::read(step.right, block);
      const auto left = pull.of_right ? Block<T>::read(step.left, block) : right;
      if (pull.of_left && step.left.is_shuffled) {
        (g * right).add_to(pull.of_left + at, pull.left_gain);
      } else if (pull.of_left) {
        const auto of_left = g * right * pull.left_gain;
        of_left.write_back(pull.of_left, step.left, block);
        of_left.add_squares(left_squares);
      }
      if (pull.of_right) {
        const auto of_right = g * left * pull.right_gain;
        of_right.write_back(pull.of_right, step.right, block);
        of_right.add_squares(right_squares);
      }
    }
    return typename Loops<T>::Pair{sum_lanes(left_squares), sum_lanes(right_squares)};
  });
}

template <class T>
__attribute__((flatten)) double conjugate_dot(const T* x, const T* y, size_t blocks) {
  Complex<typename Block<T>::V> sums[2] = {};
  for (size_t block = 0; block < blocks; block += 2) {
    for (size_t i = 0; i < 2; i += Block<T>::kBlocks) {
      const auto a = Block<T>::read(x + 16 * (block + i)), b = Block<T>::read(y + 16 * (block + i));
      for (size_t part = 0; part < Block<T>::kParts; ++part) {
        sums[i].real += a.parts[part].real * b.parts[part].real;
        sums[i].imaginary += a.parts[part].imaginary * b.parts[part].imaginary;
      }
    }
  }
  return sum_lanes((sums[0].real - sums[0].imaginary) + (sums[1].real - sums[1].imaginary));
}

template <class T>
__attribute__((flatten)) void shuffle_bins(T* out, const T* x, BlockShuffle shuffle,
                                           size_t blocks) {
  const TapeOperand<T> operand{x, nullptr, false, shuffle, nullptr};
  for (size_t block = 0; block < blocks; block += Block<T>::kBlocks) {
    Block<T>::read(operand, block).write(out + 16 * block);
  }
}

}  // namespace
}  // namespace dtk::cpu
