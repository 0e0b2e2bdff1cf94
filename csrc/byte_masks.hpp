// Asks a question of 64 bytes at once, as simdjson does. Bit i of an answer is about byte i.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace dtk {

// Every 64-bit processor has registers of this size, so no dispatch is needed.
typedef int8_t Bytes __attribute__((vector_size(16)));

// One bit for each byte, which must be 0 or -1.
inline uint64_t portable_bits_of(Bytes answers) {
  uint64_t halves[2];
  std::memcpy(halves, &answers, sizeof halves);
  const auto gather = [](uint64_t half) {
    return (half & 0x8040201008040201) * 0x0101010101010101 >> 56;
  };
  return gather(halves[0]) | gather(halves[1]) << 8;
}

inline uint64_t bits_of(Bytes answers) {
#ifdef __SSE2__
  return uint32_t(_mm_movemask_epi8(__m128i(answers)));
#else
  return portable_bits_of(answers);
#endif
}

class ByteBlock {
 public:
  static constexpr size_t kSize = 64;

  explicit ByteBlock(const char* bytes) { std::memcpy(parts_, bytes, kSize); }

  // `test` compares Bytes. Those beyond ASCII are negative.
  template <class Test>
  uint64_t where(Test test) const {
    return bits_of(test(parts_[0])) | bits_of(test(parts_[1])) << 16 |
           bits_of(test(parts_[2])) << 32 | bits_of(test(parts_[3])) << 48;
  }
  uint64_t equal_to(int8_t byte) const {
    return where([byte](Bytes bytes) { return bytes == byte; });
  }
  template <class Test>
  bool has(Test test) const {
    return bits_of(test(parts_[0]) | test(parts_[1]) | test(parts_[2]) | test(parts_[3]));
  }
  size_t count(int8_t byte) const {
    const Bytes counts =
        -((parts_[0] == byte) + (parts_[1] == byte) + (parts_[2] == byte) + (parts_[3] == byte));
    uint64_t halves[2];
    std::memcpy(halves, &counts, sizeof halves);
    return size_t((halves[0] + halves[1]) * 0x0101010101010101 >> 56);
  }

 private:
  Bytes parts_[4];
};

// Of a mask that is not zero.
inline size_t first_bit(uint64_t mask) { return size_t(__builtin_ctzll(mask)); }
inline size_t last_bit(uint64_t mask) { return size_t(63 - __builtin_clzll(mask)); }
inline uint64_t bits_up_to(size_t last) { return ~uint64_t{0} >> (63 - last); }

// The builtin is a call of a function, unless the build is for newer processors alone.
inline size_t count_bits(uint64_t mask) {
  mask -= mask >> 1 & 0x5555555555555555;
  mask = (mask & 0x3333333333333333) + (mask >> 2 & 0x3333333333333333);
  return size_t(((mask + (mask >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56);
}

}  // namespace dtk
