// The two fixed permutations of a binding. They define the vectors, so they never change.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace dtk {

enum Side { kLeft, kRight };

// The shuffled vector is v[P]: entry i holds the coordinate that moves to place i.
std::vector<uint32_t> coordinate_shuffle(size_t dim, uint64_t seed, Side side);

// With I(P)[k] = -P⁻¹[-k], and gradients reversed (g[-k] in place of g[k]), the gradient of u in
// u[P] ⋆ w is (g ⋆ w)[I(P)].
std::vector<uint32_t> mirrored_inverse(const std::vector<uint32_t>& shuffle);

// The spectral method's vectors are blocks of eight real parts followed by their imaginary parts.
constexpr size_t kBlockBins = 8, kBlockReals = 2 * kBlockBins;

// Bin i of block b of the shuffled spectrum is bin lanes[8·b + i] of block sources[b].
struct BinShuffle {
  std::vector<uint32_t> sources;
  std::vector<uint8_t> lanes;
};

BinShuffle bin_shuffle(size_t dim, uint64_t seed, Side side);
BinShuffle inverse(const BinShuffle& shuffle);
// The shuffle that takes v to outer(inner(v)).
BinShuffle compose(const BinShuffle& outer, const BinShuffle& inner);

}  // namespace dtk
