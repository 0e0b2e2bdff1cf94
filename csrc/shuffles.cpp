#include "shuffles.hpp"

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

#include "hash.hpp"

namespace dtk {
namespace {

// NumPy's legacy RandomState(seed).permutation(count).
std::vector<uint32_t> numpy_permutation(size_t count, uint32_t seed) {
  std::vector<uint32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 generator(seed);
  for (uint32_t i = uint32_t(count) - 1; i > 0; --i) {
    const uint32_t mask = ~0u >> __builtin_clz(i);
    uint32_t j;
    do j = generator() & mask;
    while (j > i);
    std::swap(order[i], order[j]);
  }
  return order;
}

// The order that sorts `count` words of a stream, from word `first` on. No two words are equal.
std::vector<uint32_t> sorting_order(uint64_t key, size_t first, size_t count) {
  std::vector<std::pair<uint64_t, uint32_t>> words(count);
  for (uint32_t i = 0; i < count; ++i) words[i] = {stream(key, first + i), i};
  std::sort(words.begin(), words.end());
  std::vector<uint32_t> order(count);
  for (size_t i = 0; i < count; ++i) order[i] = words[i].second;
  return order;
}

}  // namespace

std::vector<uint32_t> coordinate_shuffle(size_t dim, uint64_t seed, Side side) {
  if (seed == 0) return numpy_permutation(dim, side == kLeft ? 0 : 123);
  return sorting_order(stream(seed, 1 + side), 0, dim);
}

std::vector<uint32_t> mirrored_inverse(const std::vector<uint32_t>& shuffle) {
  const size_t dim = shuffle.size();
  std::vector<uint32_t> result(dim);
  for (size_t i = 0; i < dim; ++i) result[(dim - shuffle[i]) % dim] = uint32_t((dim - i) % dim);
  return result;
}

BinShuffle bin_shuffle(size_t dim, uint64_t seed, Side side) {
  const uint64_t key = stream(seed, 3 + side);
  const size_t blocks = dim / kBlockReals;
  // One cycle through all blocks: no repetition of the shuffle short of that brings a bin back.
  const std::vector<uint32_t> cycle = sorting_order(key, 0, blocks);
  BinShuffle shuffle{std::vector<uint32_t>(blocks), {}};
  for (size_t i = 0; i < blocks; ++i) {
    shuffle.sources[cycle[i]] = cycle[(i + 1) % blocks];
    for (uint32_t lane : sorting_order(key, blocks + kBlockBins * i, kBlockBins)) {
      shuffle.lanes.push_back(uint8_t(lane));
    }
  }
  return shuffle;
}

BinShuffle inverse(const BinShuffle& shuffle) {
  BinShuffle result = shuffle;
  for (size_t bin = 0; bin < shuffle.lanes.size(); ++bin) {
    const size_t source = shuffle.sources[bin / kBlockBins];
    result.sources[source] = uint32_t(bin / kBlockBins);
    result.lanes[source * kBlockBins + shuffle.lanes[bin]] = uint8_t(bin % kBlockBins);
  }
  return result;
}

BinShuffle compose(const BinShuffle& outer, const BinShuffle& inner) {
  BinShuffle result = outer;
  for (size_t bin = 0; bin < outer.lanes.size(); ++bin) {
    const size_t between = outer.sources[bin / kBlockBins];
    result.sources[bin / kBlockBins] = inner.sources[between];
    result.lanes[bin] = inner.lanes[between * kBlockBins + outer.lanes[bin]];
  }
  return result;
}

}  // namespace dtk
