// A shuffle of bins, in the form that the spectral loops read.
#pragma once

#include <utility>
#include <vector>

#include "cpu/loops.hpp"
#include "cpu/memory.hpp"
#include "shuffles.hpp"

namespace dtk::cpu {

// The widest loop takes two blocks at once. A spare one maps to itself and is never output.
constexpr size_t blocks_with_spare(size_t dim) { return (dim / kBlockReals + 1) / 2 * 2; }
constexpr size_t sign_bytes(size_t dim) { return padded<uint8_t>(2 * blocks_with_spare(dim)); }

class BlockTables {
 public:
  explicit BlockTables(BinShuffle shuffle) : bins_(std::move(shuffle)) {
    auto& [sources, lanes] = bins_;
    const size_t bytes = sign_bytes(sources.size() * kBlockReals);
    if (sources.size() % 2) sources.push_back(uint32_t(sources.size()));
    sources.resize(bytes / 2);
    lanes.resize(sources.size() * kBlockBins);
    bit_masks_.resize(kBlockBins * bytes);
    shifts_.resize(lanes.size());
    for (size_t i = 0; i < lanes.size(); ++i) {
      uint8_t* masks = &bit_masks_[i % kBlockBins * bytes + i / kBlockBins * 2];
      masks[0] = masks[1] = uint8_t(1 << lanes[i]);  // for the real parts and the imaginary
      shifts_[i] = packed_position(lanes[i]);
    }
    for (size_t i = 0; i < lanes.size(); ++i) lanes[i] += i / kBlockBins % 2 * 16;
    sources.resize(sources.size() + kSourcesAhead);
  }

  BlockShuffle view() const {
    return {bins_.sources.data(), bins_.lanes.data(), shifts_.data(), bit_masks_.data()};
  }

 private:
  BinShuffle bins_;
  std::vector<uint8_t> shifts_, bit_masks_;
};

}  // namespace dtk::cpu
