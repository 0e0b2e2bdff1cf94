// The spectral binding on vectors of 1 and -1, one bit a coordinate: a block is two bytes, for its
// real and its imaginary parts.
#pragma once

#include "cpu/loops.hpp"
#include "cpu/simd/vector.hpp"
#include "hash.hpp"

namespace dtk::cpu {
namespace {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

inline void draw_signs(uint8_t* __restrict out, uint64_t key, size_t bytes) {
  for (size_t i = 0; i < bytes / 8; ++i) store(out + 8 * i, stream(key, i));
}

inline void shuffle_signs(uint8_t* __restrict out, const uint8_t* __restrict x,
                          BlockShuffle shuffle, size_t bytes) {
#pragma GCC unroll 4
  for (size_t block = 0; block < bytes / 2; ++block) {
    store(out + 2 * block, load<uint16_t>(x + 2 * size_t(shuffle.sources[block])));
  }
  using Bytes = Vec<uint8_t>;
  for (size_t i = 0; i < bytes; i += kLanes<Bytes>) {
    const Bytes moved = load<Bytes>(out + i);
    Bytes result{};
#pragma GCC unroll 8
    for (size_t lane = 0; lane < 8; ++lane) {
      const Bytes mask = load<Bytes>(shuffle.bit_masks + lane * bytes + i);
      const uint8_t bit = uint8_t(1 << lane);
      result |= Bytes((moved & mask) == mask) & bit;
    }
    store(out + i, result);
  }
}

// a·b/2 is 1, -1, i or -i, so it turns c by a right angle or a multiple of one.
inline void multiply_signs(uint8_t* out, const uint8_t* a, const uint8_t* b, const uint8_t* c,
                           size_t bytes) {
  using Blocks = Vec<uint16_t>;
  const auto swapped = [](Blocks x) { return x << 8 | x >> 8; };
  const auto both = [](Blocks x) { return x << 8 | (x & 0xFF); };  // the real byte, twice
  for (size_t i = 0; i < bytes; i += sizeof(Blocks)) {
    const Blocks u = load<Blocks>(a + i), v = load<Blocks>(b + i), w = load<Blocks>(c + i);
    const Blocks is_real = (u ^ v) ^ swapped(u ^ v);
    const Blocks if_real = w ^ both(u ^ v);
    const Blocks if_imaginary = swapped(w) ^ both(u ^ swapped(v)) ^ 0xFF;
    store(out + i, (is_real & if_real) | (~is_real & if_imaginary));
  }
}

// A full adder.
inline void carry_signs(uint8_t* a, uint8_t* b, const uint8_t* c, size_t bytes) {
  using Bytes = Vec<uint8_t>;
  for (size_t i = 0; i < bytes; i += sizeof(Bytes)) {
    const Bytes u = load<Bytes>(a + i), v = load<Bytes>(b + i), w = load<Bytes>(c + i);
    store(a + i, u ^ v ^ w);
    store(b + i, (u & v) | ((u ^ v) & w));
  }
}

inline void pack_signs(uint32_t* __restrict out, const uint8_t* __restrict first,
                       const uint8_t* __restrict second, size_t blocks) {
  constexpr uint16_t kEven = 0x5555, kOdd = 0xAAAA;
  auto* halves = reinterpret_cast<uint8_t*>(out);
  for (size_t block = 0; block < blocks; ++block) {
    const auto a = load<uint16_t>(first + 2 * block), b = load<uint16_t>(second + 2 * block);
    store(halves + 4 * block, uint16_t((a & kEven) | (b & kEven) << 1));
    store(halves + 4 * block + 2, uint16_t((a & kOdd) >> 1 | (b & kOdd)));
  }
}

}  // namespace
}  // namespace dtk::cpu
