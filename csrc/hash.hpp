// The hashes behind label vectors and shuffles. They define the vectors, so they never change.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace dtk {

constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;

// These three are static so that each instruction set's loops get a copy of their own.

// SplitMix64's output function, a bijection.
static constexpr uint64_t mix(uint64_t z) {
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  return z ^ (z >> 31);
}

// Word `index` of the random stream named `key`. No word depends on another.
static constexpr uint64_t stream(uint64_t key, uint64_t index) {
  return mix(key + (index + 1) * kGolden);
}

// Bit `index` of that stream, counted from the lowest bit of its first word.
static constexpr bool stream_bit(uint64_t key, uint64_t index) {
  return (stream(key, index / 64) >> (index % 64)) & 1;
}

// 64 bits from a label's UTF-8 bytes.
uint64_t label_hash(std::string_view label);

// The same for a label of 1 to 8 bytes, given as a little-endian number. For each length, it is one
// to one.
static constexpr uint64_t short_label_hash(uint64_t bytes, size_t length) {
  return mix(stream(length, 0) ^ bytes);
}

// The key of a label's stream in the space of `seed`.
inline uint64_t label_key(uint64_t hash, uint64_t seed) { return mix(hash ^ stream(seed, 0)); }

// The MT19937 seed that kerMIT gives a label, from its code points.
uint32_t kermit_label_seed(std::string_view label);

}  // namespace dtk
