// Sums and norms. No loop peels for alignment, so an address never changes a result's bits.
#pragma once

#include "cpu/loops.hpp"
#include "cpu/simd/vector.hpp"

namespace dtk::cpu {
namespace {

template <class T>
void combine(T* out, T a, const T* x, T b, const T* y, size_t n) {
  size_t i = 0;
  for (; i + kWidth<T> <= n; i += kWidth<T>) {
    store(out + i, a * load<Vec<T>>(x + i) + b * load<Vec<T>>(y + i));
  }
  for (; i < n; ++i) out[i] = a * x[i] + b * y[i];
}

template <class T>
void add_scaled(T* sum, T a, const T* x, size_t n) {
  size_t i = 0;
  for (; i + kWidth<T> <= n; i += kWidth<T>) {
    store(sum + i, load<Vec<T>>(sum + i) + a * load<Vec<T>>(x + i));
  }
  for (; i < n; ++i) sum[i] += a * x[i];
}

template <class T>
void scale(T* out, T a, const T* x, size_t n) {
  size_t i = 0;
  for (; i + kWidth<T> <= n; i += kWidth<T>) store(out + i, a * load<Vec<T>>(x + i));
  for (; i < n; ++i) out[i] = a * x[i];
}

template <class V>
V larger(V a, V b) {
  return b > a ? b : a;
}

template <class T>
typename Loops<T>::Extent measure(const T* x, size_t n) {
  // Partial sums go to a double now and then, so that a long vector's norm is as good as a short
  // one's.
  constexpr size_t kAtOnce = 4, kStep = kAtOnce * kWidth<T>, kStretch = 64 * kStep;
  double squares = 0, sum = 0;
  T peak = 0;
  size_t i = 0;
  while (i + kStep <= n) {
    Vec<T> some_squares[kAtOnce] = {}, sums[kAtOnce] = {}, peaks[kAtOnce] = {};
    for (const size_t end = i + kStretch; i < end && i + kStep <= n; i += kStep) {
      for (size_t k = 0; k < kAtOnce; ++k) {
        const auto v = load<Vec<T>>(x + i + k * kWidth<T>), square = v * v;
        some_squares[k] += square;
        sums[k] += v;
        peaks[k] = larger(peaks[k], square);
      }
    }
    squares += sum_lanes(some_squares[0] + some_squares[1] + (some_squares[2] + some_squares[3]));
    sum += sum_lanes(sums[0] + sums[1] + (sums[2] + sums[3]));
    const auto highest = larger(larger(peaks[0], peaks[1]), larger(peaks[2], peaks[3]));
    for (size_t lane = 0; lane < kWidth<T>; ++lane) peak = larger(peak, highest[lane]);
  }
  for (; i < n; ++i) {
    squares += x[i] * x[i];
    sum += x[i];
    peak = larger(peak, x[i] * x[i]);
  }
  return {T(squares), T(__builtin_sqrt(peak)), T(sum)};
}

template <class T>
double dot(const T* x, const T* y, size_t n) {
  Vec<T> partial[4] = {};
  size_t i = 0;
  for (; i + 4 * kWidth<T> <= n; i += 4 * kWidth<T>) {
    for (size_t k = 0; k < 4; ++k) {
      partial[k] += load<Vec<T>>(x + i + k * kWidth<T>) * load<Vec<T>>(y + i + k * kWidth<T>);
    }
  }
  double sum = sum_lanes(partial[0] + partial[1] + (partial[2] + partial[3]));
  for (; i < n; ++i) sum += x[i] * y[i];
  return sum;
}

}  // namespace
}  // namespace dtk::cpu
