// A plan's weighted sums, in one pass.
#pragma once

#include "cpu/simd/spectral.hpp"

namespace dtk::cpu {
namespace {

// Adds up kCount registers from `offset` on, and returns their squares.
template <size_t kCount, class T, class V = typename Bins<T>::V>
V add_registers(T* out, const Addend<T>* first, const Addend<T>* end, size_t offset) {
  V sums[kCount] = {}, squares{};
  for (const Addend<T>* addend = first; addend < end; ++addend) {
    const V factor = V{} + addend->factor;
    if (addend->data) {
      const T* x = addend->data + offset;
#pragma GCC unroll 16
      for (size_t i = 0; i < kCount; ++i) sums[i] += factor * load<V>(x + i * kLanes<V>);
    } else {
      const uint8_t* signs = addend->signs + offset / 8;
#pragma GCC unroll 16
      for (size_t i = 0; i < kCount; ++i) {
        sums[i] = Bins<T>::add_signs(sums[i], factor, signs, i * kLanes<V>);
      }
    }
  }
#pragma GCC unroll 16
  for (size_t i = 0; i < kCount; ++i) {
    store(out + offset + i * kLanes<V>, sums[i]);
    squares += sums[i] * sums[i];
  }
  return squares;
}

template <class T>
__attribute__((flatten)) T add_up(T* out, const Addend<T>* addends, size_t count, size_t n) {
  using V = typename Bins<T>::V;
  constexpr size_t kMany = 8, kInABlock = 16 / kLanes<V>;
  const Addend<T>* end = addends + count;
  V squares{};
  size_t i = 0;
  for (; i + kMany * kLanes<V> <= n; i += kMany * kLanes<V>) {
    squares += add_registers<kMany>(out, addends, end, i);
  }
  for (; i + 16 <= n; i += 16) squares += add_registers<kInABlock>(out, addends, end, i);
  T rest = 0;
  for (; i < n; ++i) {  // signs come in whole blocks, so there are none here
    T sum = 0;
    for (size_t k = 0; k < count; ++k) sum += addends[k].factor * addends[k].data[i];
    out[i] = sum;
    rest += sum * sum;
  }
  return sum_lanes(squares) + rest;
}

}  // namespace
}  // namespace dtk::cpu
