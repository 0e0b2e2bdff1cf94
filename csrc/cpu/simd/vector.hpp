// Registers as GCC's and Clang's vector types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace dtk::cpu {
namespace {

#if defined(__AVX512F__)
constexpr size_t kRegisterBytes = 64;
#elif defined(__AVX2__)
constexpr size_t kRegisterBytes = 32;
#else
constexpr size_t kRegisterBytes = 16;
#endif

template <class T>
constexpr size_t kWidth = kRegisterBytes / sizeof(T);

template <class T, size_t N>
struct VectorOf {
  typedef T Type __attribute__((vector_size(N * sizeof(T))));
};
template <class T, size_t N = kWidth<T>>
using Vec = typename VectorOf<T, N>::Type;

template <class V, class T>
V load(const T* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class V, class T>
void store(T* to, V value) {
  __builtin_memcpy(to, &value, sizeof value);
}

template <class V>
constexpr size_t kLanes = sizeof(V) / sizeof(V{}[0]);

template <class V, class T>
V broadcast(T value) {
  return value - V{};  // adding zero would cost an instruction, for the sake of -0
}

template <class V>
auto sum_lanes(V v) {
  auto sum = v[0];
  for (size_t i = 1; i < kLanes<V>; ++i) sum += v[i];
  return sum;
}

// Lane i of the result is lane Pattern::source(i) of a and b side by side.
template <class Pattern, class V, size_t... I>
V pick(V a, V b, std::index_sequence<I...>) {
#if defined(__clang__) || __GNUC__ >= 12
  return __builtin_shufflevector(a, b, Pattern::source(I)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){Pattern::source(I)...});
#endif
}
template <class Pattern, class V>
V pick(V a, V b) {
  return pick<Pattern>(a, b, std::make_index_sequence<kLanes<V>>{});
}

template <class V>
struct Complex {
  V real, imaginary;

  Complex operator+(Complex z) const { return {real + z.real, imaginary + z.imaginary}; }
  Complex operator-(Complex z) const { return {real - z.real, imaginary - z.imaginary}; }
  Complex operator*(Complex z) const {
    return {real * z.real - imaginary * z.imaginary, real * z.imaginary + imaginary * z.real};
  }
  template <class T>
  Complex operator*(T factor) const {
    return {real * factor, imaginary * factor};
  }
};

}  // namespace
}  // namespace dtk::cpu
