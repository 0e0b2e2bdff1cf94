// Adds several rows of signs at once, by looking up their bits in a table of all their sums (the
// method of the Four Russians).
#pragma once

#include "cpu/simd/vector.hpp"

namespace dtk::cpu {
namespace {
namespace projection {

// A table fills as many registers as one instruction can index.
#if defined(__AVX512F__)
constexpr size_t kBits = 5;
using Sums = Vec<float>;
using Signs = Vec<uint32_t>;
constexpr Signs kLaneNumbers = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
Sums look_up(const Sums* table, Signs signs) {
  return _mm512_permutex2var_ps(table[0], __m512i(signs), table[1]);
}
#elif defined(__AVX2__)
constexpr size_t kBits = 3;
using Sums = Vec<float>;
using Signs = Vec<uint32_t>;
constexpr Signs kLaneNumbers = {0, 1, 2, 3, 4, 5, 6, 7};
Sums look_up(const Sums* table, Signs signs) {
  return _mm256_permutevar8x32_ps(table[0], __m256i(signs));
}
#else
constexpr size_t kBits = 8;
using Sums = float;
using Signs = uint32_t;
constexpr Signs kLaneNumbers = 0;
Sums look_up(const Sums* table, Signs signs) { return table[signs & 0xFF]; }
#endif

constexpr size_t kTables = 32 / kBits, kAtOnce = sizeof(Sums) / sizeof(float);

// Entry i is the sum of the factors, with a minus for each bit that is set in i.
void fill(Sums* table, const float* factors) {
  table[0] = Sums{};
  for (uint32_t bit = 0; bit < kBits; ++bit) {
    const Sums factor = broadcast<Sums>(factors[bit]);
    table[0] += (kLaneNumbers >> bit & 1) != 0 ? -factor : factor;
  }
  for (size_t bit = __builtin_ctz(kAtOnce), known = 1; bit < kBits; ++bit, known *= 2) {
    for (size_t i = 0; i < known; ++i) table[known + i] = table[i] - 2 * factors[bit];
  }
}

void add_rows(float* sum, const float* factors, const uint32_t* signs, size_t n) {
  Sums tables[kTables][(1 << kBits) / kAtOnce];
  for (size_t t = 0; t < kTables; ++t) fill(tables[t], factors + t * kBits);
  for (size_t i = 0; i < n; i += kAtOnce) {
    const Signs bits = load<Signs>(signs + i);
    Sums parts[2] = {load<Sums>(sum + i), look_up(tables[0], bits)};
#pragma GCC unroll 16
    for (size_t t = 1; t < kTables; ++t) parts[t % 2] += look_up(tables[t], bits >> (t * kBits));
    store(sum + i, parts[0] + parts[1]);
  }
}

}  // namespace projection
}  // namespace
}  // namespace dtk::cpu
