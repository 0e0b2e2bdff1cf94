// A number with a double's precision and, for our purposes, no limit on its range.
// Norms grow or shrink exponentially with the size of a tree, so their scale is carried apart.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace dtk {

class ExtendedFloat {
 public:
  ExtendedFloat(double value = 0) : ExtendedFloat(value, 0) {}

  bool is_zero() const { return mantissa_ == 0; }
  // Infinity or zero beyond a double's range.
  double value() const { return shifted(mantissa_, exponent_); }
  // Of its size.
  double log10() const {
    return std::log10(std::abs(mantissa_)) + double(exponent_) * std::log10(2.0);
  }

  friend ExtendedFloat operator*(ExtendedFloat a, ExtendedFloat b) {
    return {a.mantissa_ * b.mantissa_, a.exponent_ + b.exponent_};
  }
  friend ExtendedFloat operator/(ExtendedFloat a, ExtendedFloat b) {
    return {a.mantissa_ / b.mantissa_, a.exponent_ - b.exponent_};
  }
  // (a / b).value(), with less work.
  friend double ratio(ExtendedFloat a, ExtendedFloat b) {
    return shifted(a.mantissa_ / b.mantissa_, a.exponent_ - b.exponent_);
  }
  friend ExtendedFloat operator+(ExtendedFloat a, ExtendedFloat b) {
    if (a.exponent_ == b.exponent_) return {a.mantissa_ + b.mantissa_, a.exponent_};
    if (a.is_zero()) return b;
    if (b.is_zero()) return a;
    if (a.exponent_ < b.exponent_) std::swap(a, b);
    return {a.mantissa_ + shifted(b.mantissa_, b.exponent_ - a.exponent_), a.exponent_};
  }
  friend ExtendedFloat abs(ExtendedFloat a) {
    a.mantissa_ = std::abs(a.mantissa_);
    return a;
  }
  friend ExtendedFloat sqrt(ExtendedFloat a) {
    const int64_t odd = a.exponent_ & 1;
    return {std::sqrt(odd ? 2 * a.mantissa_ : a.mantissa_), (a.exponent_ - odd) / 2};
  }

 private:
  // Numbers of ordinary size keep exponent 0 and cost little more than doubles.
  __attribute__((always_inline)) ExtendedFloat(double mantissa, int64_t exponent)
      : mantissa_(mantissa), exponent_(exponent) {
    if (__builtin_expect(is_ordinary(mantissa), true)) return;
    if (mantissa == 0) {
      exponent_ = 0;
    } else {
      *this = rescaled(mantissa, exponent);
    }
  }
  // Whether 2^-256 < |x| < 2^256, in one comparison.
  static bool is_ordinary(double x) {
    constexpr uint64_t kLeast = (uint64_t{1023 - 256} << 53) + 1, kEnd = uint64_t{1023 + 256} << 53;
    uint64_t bits;
    __builtin_memcpy(&bits, &x, sizeof bits);
    return 2 * bits - kLeast < kEnd - kLeast;  // doubling drops the sign
  }
  __attribute__((cold, noinline)) static ExtendedFloat rescaled(double mantissa, int64_t exponent) {
    int shift = 0;
    ExtendedFloat result;
    result.mantissa_ = std::frexp(mantissa, &shift);
    result.exponent_ = exponent + shift;
    return result;
  }
  static double shifted(double mantissa, int64_t exponent) {
    if (__builtin_expect(exponent == 0, true)) return mantissa;
    return std::ldexp(mantissa, int(std::clamp<int64_t>(exponent, -4096, 4096)));
  }

  double mantissa_;
  int64_t exponent_;
};

// Whether T can hold a vector whose largest coordinate has this size.
template <class T>
bool peak_fits(double peak) {
  return peak >= std::numeric_limits<T>::min() &&
         peak <= std::numeric_limits<T>::max() * (1 - 0x1p-20);
}

}  // namespace dtk
