// Label vectors of the convolution method, in loops that the compiler vectorises.
#pragma once

#include "cpu/simd/arithmetic.hpp"
#include "hash.hpp"

namespace dtk::cpu {
namespace {

// MT19937, a whole state at a time.
class Twister {
 public:
  static constexpr size_t kWords = 624, kRoom = 640;  // the second is whole registers

  explicit Twister(uint32_t seed) {
    for (uint32_t i = 0; i < kWords; ++i) {
      state_[i] = seed;
      seed = 1812433253u * (seed ^ (seed >> 30)) + i + 1;
    }
  }

  void advance() {
    constexpr size_t kAhead = 397, kBehind = kWords - kAhead;
    for (size_t i = 0; i < kBehind; ++i) state_[i] = state_[i + kAhead] ^ twist(i, i + 1);
    for (size_t i = kBehind; i < kWords - 1; ++i) state_[i] = state_[i - kBehind] ^ twist(i, i + 1);
    state_[kWords - 1] = state_[kAhead - 1] ^ twist(kWords - 1, 0);
  }

  uint32_t operator[](size_t i) const {
    uint32_t y = state_[i];
    y ^= y >> 11;
    y ^= (y << 7) & 0x9D2C5680u;
    y ^= (y << 15) & 0xEFC60000u;
    return y ^ (y >> 18);
  }

 private:
  uint32_t twist(size_t i, size_t next) const {
    const uint32_t y = (state_[i] & 0x80000000u) | (state_[next] & 0x7FFFFFFFu);
    return (y >> 1) ^ ((0u - (y & 1)) & 0x9908B0DFu);
  }

  alignas(64) uint32_t state_[kRoom] = {};
};

// log(2^exponent · (1 + excess)) to the precision of T, for 1 + excess between 1/√2 and √2.
// It is the series of 2·atanh(excess / (excess + 2)), with no branch or call.
template <class T>
T logarithm(T exponent, T excess) {
  const T s = excess / (excess + 2);
  constexpr int kTerms = sizeof(T) == 4 ? 5 : 11;
  T series = 0;
#pragma GCC unroll 11
  for (int k = kTerms - 1; k >= 0; --k) series = series * (s * s) + T(2) / T(2 * k + 1);
  return exponent * T(0.6931471805599453) + s * series;
}

// Both are for positive normal numbers.
inline double logarithm(double x) {
  constexpr uint64_t kHalfRoot2 = 0x3FE6A09E667F3BCD, kOne = 0x3FF0000000000000;
  const uint64_t bits = load<uint64_t>(&x), biased = (bits + (kOne - kHalfRoot2)) >> 52;
  const uint64_t mantissa_bits = bits - (biased << 52) + kOne;
  const uint64_t exponent_bits = biased | 0x4330000000000000;
  return logarithm(load<double>(&exponent_bits) - (0x1p52 + 1023),
                   load<double>(&mantissa_bits) - 1);
}
inline float logarithm(float x) {
  constexpr int32_t kHalfRoot2 = 0x3F3504F3;
  const int32_t bits = load<int32_t>(&x), exponent = (bits - kHalfRoot2) >> 23;
  const int32_t mantissa_bits = bits - exponent * (1 << 23);
  return logarithm(float(exponent), load<float>(&mantissa_bits) - 1);
}

inline float root(float x) { return __builtin_sqrtf(x); }
inline double root(double x) { return __builtin_sqrt(x); }

// NumPy's uniform draw from -1 to 1: 27 bits of one word and 26 of the next. Set in a double's
// mantissa, they need no conversion.
inline double uniform(uint64_t first, uint64_t second) {
  const uint64_t high = (first & 0xFFFFFFE0) << 20 | 0x4000000000000000;  // 2 + high / 2^26
  const uint64_t low = second >> 6 | 0x3FF0000000000000;                  // 1 + low / 2^52
  return (load<double>(&high) - 3) + (load<double>(&low) - 1);
}

// The polar method on one state of the generator. A point takes four words, and gives two normal
// numbers if it falls within the unit circle.
template <class T>
class PolarPoints {
 public:
  static constexpr size_t kCount = Twister::kWords / 4, kRoom = Twister::kRoom / 4;

  // Writes up to 2·kCount numbers, and returns how many count.
  size_t draw(const Twister& words, double variance, T* out) {
    // The loops are short, so that the processor can overlap many turns of each.
    for (size_t i = 0; i < 2 * kRoom; ++i) {
      if constexpr (kEstimates) {
        points_[i] = float(int32_t(words[2 * i] ^ 0x80000000u)) * 0x1p-31f;
      } else {
        points_[i] = uniform(words[2 * i], words[2 * i + 1]);
      }
    }
    uint32_t doubts = 0;
    for (size_t i = 0; i < kRoom; ++i) {
      squared_[i] = points_[2 * i] * points_[2 * i] + points_[2 * i + 1] * points_[2 * i + 1];
      accepted_[i] = is_inside(squared_[i]);
      doubts |= is_doubtful(squared_[i]);
    }
    // A rejected point gives NaN.
    for (size_t i = 0; i < kRoom; ++i) factors_[i] = logarithm(squared_[i]);
    for (size_t i = 0; i < kRoom; ++i) factors_[i] = factor(factors_[i], squared_[i], T(variance));
    if (kEstimates && doubts) settle_doubts(words, variance);
    for (size_t i = 0; i < kRoom; ++i) {
      normal_[2 * i] = points_[2 * i + 1] * factors_[i];
      normal_[2 * i + 1] = points_[2 * i] * factors_[i];
    }
    size_t kept = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < kCount; ++i) {
      store(out + 2 * kept, load<Vec<T, 2>>(normal_ + 2 * i));
      kept += accepted_[i];
    }
    return 2 * kept;
  }

 private:
  static constexpr bool kEstimates = sizeof(T) < sizeof(double);

  template <class Working>
  static uint32_t is_inside(Working squared) {
    return (squared > 0) & (squared < 1);
  }
  template <class Working>
  static Working factor(Working logarithm, Working squared, Working variance) {
    return root(-2 * variance * logarithm / squared);
  }

  // Near the circle or its centre, a float would lose digits or accept the wrong points. Those few
  // are done again in double, so both types draw the same ones.
  static uint32_t is_doubtful(T squared) {
    return (squared < T(0x1p-12)) | ((squared > T(1 - 0x1p-12)) & (squared < T(1 + 0x1p-18)));
  }
  void settle_doubts(const Twister& words, double variance) {
    for (size_t i = 0; i < kCount; ++i) {
      if (!is_doubtful(squared_[i])) continue;
      const double x = uniform(words[4 * i], words[4 * i + 1]);
      const double y = uniform(words[4 * i + 2], words[4 * i + 3]);
      const double squared = x * x + y * y;
      points_[2 * i] = T(x);
      points_[2 * i + 1] = T(y);
      accepted_[i] = is_inside(squared);
      factors_[i] = T(factor(logarithm(squared), squared, variance));
    }
  }

  alignas(64) T points_[2 * kRoom], squared_[kRoom], factors_[kRoom], normal_[2 * kRoom];
  alignas(64) uint32_t accepted_[kRoom];
};

template <class T>
__attribute__((flatten)) void gaussian_label(T* out, uint32_t seed, size_t n) {
  constexpr size_t kMost = 2 * PolarPoints<T>::kCount;
  Twister words(seed);
  PolarPoints<T> points;
  T last[kMost];
  for (size_t done = 0; done < n;) {
    words.advance();
    const size_t room = n - done;
    const size_t count = points.draw(words, 1.0 / double(n), room < kMost ? last : out + done);
    if (room < kMost) __builtin_memcpy(out + done, last, (count < room ? count : room) * sizeof(T));
    done += count;
  }
}

template <class T>
void centred_label(T* __restrict out, uint64_t key, size_t n) {
  constexpr size_t kStretch = 128;
  alignas(64) int32_t draws[2 * kStretch];
  int64_t sum = 0;
  for (size_t done = 0; done < n; done += 2 * kStretch) {
    const size_t count = 2 * kStretch < n - done ? 2 * kStretch : n - done;
    for (size_t i = 0; i < (count + 1) / 2; ++i) {
      const uint64_t word = stream(key, done / 2 + i);
      // 24 bits each, which a float holds exactly.
      draws[2 * i] = int32_t(word & 0xFFFFFF);
      draws[2 * i + 1] = int32_t((word >> 32) & 0xFFFFFF);
    }
    for (size_t i = 0; i < count; ++i) {
      sum += draws[i];
      out[done + i] = T(draws[i]);
    }
  }
  const double mean = double(sum) / double(n);
  for (size_t i = 0; i < n; ++i) out[i] = T(out[i] - mean);
  const T squares = measure(out, n).squares;
  if (squares > 0) scale(out, 1 / root(squares), out, n);
}

}  // namespace
}  // namespace dtk::cpu
