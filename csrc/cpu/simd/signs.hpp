// The spectral binding on vectors of 1 and -1, one bit a coordinate: a block is two bytes, for its
// real and its imaginary parts.
#pragma once

#include "cpu/loops.hpp"
#include "cpu/simd/vector.hpp"
#include "hash.hpp"

namespace dtk::cpu {
namespace {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

using SignBlocks = Vec<uint16_t>;

inline void draw_signs(uint8_t* __restrict out, uint64_t key, size_t bytes) {
  for (size_t i = 0; i < bytes / 8; ++i) store(out + 8 * i, stream(key, i));
}

inline void move_blocks(uint8_t* __restrict out, const uint8_t* __restrict x,
                        const uint32_t* sources, size_t bytes) {
#ifdef __AVX512F__
  if (bytes == kRegisterBytes) {
    const auto from = __builtin_convertvector(load<Vec<uint32_t, 32>>(sources), SignBlocks);
    return store(out, _mm512_permutexvar_epi16(__m512i(from), load<__m512i>(x)));
  }
#endif
#pragma GCC unroll 4
  for (size_t block = 0; block < bytes / 2; ++block) {
    store(out + 2 * block, load<uint16_t>(x + 2 * size_t(sources[block])));
  }
}

inline void shuffle_signs(uint8_t* __restrict out, const uint8_t* __restrict x,
                          BlockShuffle shuffle, size_t bytes) {
  move_blocks(out, x, shuffle.sources, bytes);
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

inline SignBlocks swapped(SignBlocks x) { return x << 8 | x >> 8; }  // real parts for imaginary

// u·v/2 is 1, -1, i or -i, so it turns a bin by a right angle or a multiple of one. That keeps or
// swaps the bin's two parts, and flips some.
struct Turn {
  SignBlocks kept, flipped;

  static Turn by(SignBlocks u, SignBlocks v) {
    const auto both = [](SignBlocks x) { return x << 8 | (x & 0xFF); };  // the real byte, twice
    const SignBlocks is_real = (u ^ v) ^ swapped(u ^ v);
    return {is_real, (is_real & both(u ^ v)) | (~is_real & (both(u ^ swapped(v)) ^ 0xFF))};
  }
  SignBlocks operator()(SignBlocks w) const {
    return ((kept & w) | (~kept & swapped(w))) ^ flipped;
  }
};

inline void multiply_signs(uint8_t* out, const uint8_t* a, const uint8_t* b, const uint8_t* c,
                           size_t bytes) {
  for (size_t i = 0; i < bytes; i += sizeof(SignBlocks)) {
    const Turn turn = Turn::by(load<SignBlocks>(a + i), load<SignBlocks>(b + i));
    store(out + i, turn(load<SignBlocks>(c + i)));
  }
}

inline void make_turn(uint8_t* turn, const uint8_t* a, const uint8_t* b, size_t bytes) {
  for (size_t i = 0; i < bytes; i += sizeof(SignBlocks)) {
    store(turn + 2 * i, Turn::by(load<SignBlocks>(a + i), load<SignBlocks>(b + i)));
  }
}

inline Turn turn_at(const uint8_t* turn, size_t i) {
  return {load<SignBlocks>(turn + 2 * i), load<SignBlocks>(turn + 2 * i + sizeof(SignBlocks))};
}

inline void turn_signs(uint8_t* signs, const uint8_t* turn, size_t bytes) {
  for (size_t i = 0; i < bytes; i += sizeof(SignBlocks)) {
    store(signs + i, turn_at(turn, i)(load<SignBlocks>(signs + i)));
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

// The low and the high half of a packed pair's words, for one block or a register of them.
template <class Blocks>
Blocks even_bins(Blocks first, Blocks second) {
  return (first & 0x5555) | (second & 0x5555) << 1;
}
template <class Blocks>
Blocks odd_bins(Blocks first, Blocks second) {
  return even_bins<Blocks>(first >> 1, second >> 1);
}

inline void pack_signs(uint32_t* __restrict out, const uint8_t* __restrict first,
                       const uint8_t* __restrict second, size_t blocks) {
  auto* halves = reinterpret_cast<uint8_t*>(out);
  for (size_t block = 0; block < blocks; ++block) {
    const auto a = load<uint16_t>(first + 2 * block), b = load<uint16_t>(second + 2 * block);
    store(halves + 4 * block, even_bins(a, b));
    store(halves + 4 * block + 2, odd_bins(a, b));
  }
}

// A lane of each of two registers in turn, from lane kFirst on.
template <size_t kFirst>
struct Alternate {
  static constexpr size_t source(size_t i) { return kFirst + i / 2 + i % 2 * kWidth<uint16_t>; }
};

inline void turn_drawn_signs(uint8_t* s, uint32_t* packed, const uint8_t* turn, uint64_t key,
                             const uint8_t* second, size_t bytes) {
  constexpr size_t kHalf = kLanes<SignBlocks> / 2;
  for (size_t i = 0; i < bytes; i += sizeof(SignBlocks)) {
    uint64_t drawn[kWidth<uint64_t>];
    for (size_t k = 0; k < kWidth<uint64_t>; ++k) drawn[k] = stream(key, i / 8 + k);
    const SignBlocks u = turn_at(turn, i)(load<SignBlocks>(drawn)),
                     v = load<SignBlocks>(second + i);
    store(s + i, u);
    store(packed + i / 2, pick<Alternate<0>>(even_bins(u, v), odd_bins(u, v)));
    store(packed + i / 2 + kHalf, pick<Alternate<kHalf>>(even_bins(u, v), odd_bins(u, v)));
  }
}

}  // namespace
}  // namespace dtk::cpu
