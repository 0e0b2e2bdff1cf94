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
    for (size_t lane = 0; lane < kBlockBins; ++lane) {
      for (size_t byte = 0; byte < bytes; ++byte) {
        bit_masks_.push_back(uint8_t(1 << lanes[byte / 2 * kBlockBins + lane]));
      }
    }
    for (uint8_t lane : lanes) shifts_.push_back(packed_position(lane));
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
