// Keeps the numbers in memory near 1, however large or small the vectors that they stand for.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "cpu/denormals.hpp"
#include "cpu/loops.hpp"
#include "cpu/memory.hpp"
#include "encoder.hpp"
#include "extended_float.hpp"

namespace dtk::cpu {

// A vector is `scale` times its data, whose norm is about `norm`.
struct Magnitude {
  ExtendedFloat scale = 1;
  double norm = 1;

  ExtendedFloat size() const { return norm == 1 ? scale : scale * norm; }
};

// For the product of two vectors: `gain` brings their data's product near norm 1, at this `scale`.
struct ScaledProduct {
  ScaledProduct(const Magnitude& left, const Magnitude& right) {
    const double norm = left.norm * right.norm;
    gain = norm > 0 ? 1 / norm : 0;
    scale = left.scale * right.scale * norm;
  }
  double gain;
  ExtendedFloat scale;
};

// For s + stop · x: its data is `of_s` times that of s plus `of_x` times x, at this `scale`.
struct ScaledSum {
  ScaledSum(const Magnitude& s, ExtendedFloat stop) : scale(s.size() + stop) {
    of_s = s.norm > 0 && !scale.is_zero() ? ratio(s.scale, scale) : 0;
    of_x = stop.is_zero() ? 0 : ratio(stop, scale);
  }
  ExtendedFloat scale;
  double of_s, of_x;
};

// The norm of a vector of any size, or nothing if it holds inf or NaN.
template <class T>
std::optional<ExtendedFloat> norm_of(const T* x, size_t n) {
  const double squares = loops<T>().dot(x, x, n);
  if (squares > 0x1p-60 && squares < 0x1p60) return std::sqrt(squares);
  double peak = 0, sum = 0;
  for (size_t i = 0; i < n; ++i) {
    if (!std::isfinite(x[i])) return std::nullopt;
    peak = std::max(peak, std::abs(double(x[i])));
  }
  for (size_t i = 0; peak > 0 && i < n; ++i) sum += (x[i] / peak) * (x[i] / peak);
  return ExtendedFloat(peak) * std::sqrt(sum);
}

// out = factor·x, where T need not hold the factor.
template <class T>
void scale_by(T* out, ExtendedFloat factor, const T* x, size_t n) {
  const double value = factor.value();
  if (value > 0x1p-100 && value < 0x1p100) return loops<T>().scale(out, T(value), x, n);
  const double root = sqrt(factor).value();
  for (size_t i = 0; i < n; ++i) out[i] = T(x[i] * root * root);
}

// A scale as a T, or infinity.
template <class T>
T narrow(ExtendedFloat scale) {
  const double value = scale.value();
  return value <= std::numeric_limits<T>::max() ? T(value) : std::numeric_limits<T>::infinity();
}

// The running sum D of one row.
template <class T>
class RowSum {
 public:
  RowSum(size_t dim, size_t padded_length)
      : dim_(dim), data_(padded_length), padded_length_(padded_length) {}

  // The sum is scale() times data().
  T* data() const { return data_.get(); }
  ExtendedFloat scale() const { return scale_; }

  // Writes the sum's unit vector, or zeros, and returns its norm.
  ExtendedFloat write_direction(T* out) const {
    const double norm = std::sqrt(double(loops_.measure(data(), dim_).squares));
    loops_.scale(out, T(norm > 0 ? 1 / norm : 0), data(), dim_);
    return scale_ * norm;
  }

  bool would_rescale(const Magnitude& magnitude) const {
    return !scale_.is_zero() && ratio(magnitude.size(), scale_) > 0x1p20;
  }

  // The factor with which to add the data of a vector of this size to data().
  T admit(const Magnitude& magnitude) {
    const ExtendedFloat norm = magnitude.size();
    if (norm.is_zero()) return 0;
    if (scale_.is_zero()) scale_ = norm;
    if (would_rescale({norm})) {
      loops_.scale(data(), T(ratio(scale_, norm)), data(), padded_length_);
      scale_ = norm;
    }
    return T(ratio(magnitude.scale, scale_));
  }

  void add(const Magnitude& magnitude, const T* x) {
    const T factor = admit(magnitude);
    loops_.add_scaled(data(), factor, x, dim_);
  }

  void clear() {
    std::fill_n(data(), padded_length_, T(0));
    scale_ = 0;
  }

  // Writes `factor` times the sum, or its unit vector, and starts again from zero. If T cannot hold
  // the result, writes zeros and returns the base 10 logarithm of its norm.
  std::optional<double> finish(double factor, bool normalize, T* out,
                               RowMeasure* measure = nullptr) {
    const auto extent = loops_.measure(data(), dim_);
    const double norm = std::sqrt(double(extent.squares));
    if (measure) {
      const double along_constant = norm > 0 ? extent.sum / norm : 0;
      *measure = {(scale_ * factor * norm).log10(), along_constant * along_constant / double(dim_)};
    }
    const ExtendedFloat scale = norm == 0   ? ExtendedFloat(0)
                                : normalize ? ExtendedFloat(1 / norm)
                                            : scale_ * factor;
    const double peak = (scale * extent.peak).value();
    if (norm == 0 || (peak > 0x1p-60 && peak < 0x1p60)) {
      loops_.scale(out, T(scale.value()), data(), dim_);
    } else if (peak_fits<T>(peak)) {
      const Denormals kept(Denormals::kKeep);
      for (size_t i = 0; i < dim_; ++i) out[i] = T(data()[i] / double(extent.peak) * peak);
    } else {
      std::fill_n(out, dim_, T(0));
      clear();
      return (scale * norm).log10();
    }
    clear();
    return std::nullopt;
  }

 private:
  const Loops<T>& loops_ = loops<T>();
  size_t dim_;
  Buffer<T> data_;
  size_t padded_length_;
  ExtendedFloat scale_ = 0;
};

}  // namespace dtk::cpu
