// Adds several rows of signs at once, by looking up their bits in a table of all their sums (the
// method of the Four Russians). It is compiled as table.cpp is, and under the same rules.
#include "cpu/projection_loop.hpp"
#include "cpu/simd/vector.hpp"

namespace dtk::cpu {
namespace {

// A table fills one register, where a register can be indexed.
#if defined(__AVX512F__)
constexpr size_t kBits = 4;
using Sums = Vec<float>;
using Signs = Vec<uint32_t>;
Sums look_up(const float* table, Signs signs) {
  return _mm512_maskz_permutexvar_ps(0xFFFF, __m512i(signs), load<Sums>(table));
}
#elif defined(__AVX2__)
constexpr size_t kBits = 3;
using Sums = Vec<float>;
using Signs = Vec<uint32_t>;
Sums look_up(const float* table, Signs signs) {
  return _mm256_permutevar8x32_ps(load<Sums>(table), __m256i(signs));
}
#else
constexpr size_t kBits = 8;
using Sums = float;
using Signs = uint32_t;
Sums look_up(const float* table, Signs signs) { return table[signs & 0xFF]; }
#endif

constexpr size_t kTables = 32 / kBits;

void add_rows(float* sum, const float* factors, const uint32_t* signs, size_t n) {
  alignas(64) float tables[kTables][1 << kBits];
  for (auto& table : tables) {
    table[0] = 0;
    for (size_t bit = 0; bit < kBits; ++bit) table[0] += factors[bit];
#pragma GCC unroll 8
    for (size_t bit = 0; bit < kBits; ++bit) {
      const size_t known = size_t(1) << bit;
      for (size_t i = 0; i < known; ++i) table[known + i] = table[i] - 2 * factors[bit];
    }
    factors += kBits;
  }
  for (size_t i = 0; i < n; i += sizeof(Sums) / sizeof(float)) {
    const Signs bits = load<Signs>(signs + i);
    Sums parts[2] = {load<Sums>(sum + i), look_up(tables[0], bits)};
#pragma GCC unroll 16
    for (size_t t = 1; t < kTables; ++t) parts[t % 2] += look_up(tables[t], bits >> (t * kBits));
    store(sum + i, parts[0] + parts[1]);
  }
}

}  // namespace

const ProjectionLoop projection_loops::DTK_INSTRUCTION_SET{kTables * kBits, add_rows};

}  // namespace dtk::cpu
