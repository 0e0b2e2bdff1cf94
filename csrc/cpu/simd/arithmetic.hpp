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

template <class T>
typename Loops<T>::Extent measure(const T* x, size_t n) {
  // Partial sums go to a double now and then, so that a long vector's norm is as good as a short
  // one's.
  constexpr size_t kStretch = 64 * kWidth<T>;
  double squares = 0;
  Vec<T> peaks{};
  size_t i = 0;
  while (i + kWidth<T> <= n) {
    Vec<T> partial{};
    for (const size_t end = i + kStretch; i < end && i + kWidth<T> <= n; i += kWidth<T>) {
      const auto v = load<Vec<T>>(x + i), square = v * v;
      partial += square;
      peaks = square > peaks ? square : peaks;
    }
    squares += sum_lanes(partial);
  }
  T peak = 0;
  for (size_t lane = 0; lane < kWidth<T>; ++lane) peak = peaks[lane] > peak ? peaks[lane] : peak;
  for (; i < n; ++i) {
    squares += x[i] * x[i];
    peak = x[i] * x[i] > peak ? x[i] * x[i] : peak;
  }
  return {T(squares), T(__builtin_sqrt(peak))};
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
