// A map from 64-bit keys, in one array. Planning spent most of its time in std::unordered_map.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "hash.hpp"

namespace dtk::cuda {

template <class Value>
class FlatMap {
 public:
  explicit FlatMap(size_t expected = 0) {
    while ((size_t(1) << bits_) < 2 * expected) ++bits_;
    cells_.resize(size_t(1) << bits_);
  }

  // The value of `key`, which make() gives the first time. It must not use this map.
  template <class Make>
  Value get(uint64_t key, Make make) {
    Cell& cell = cell_for(key);
    if (cell.key == key) return cell.value;
    const Value value = make();
    cell = {key, value};
    if (2 * ++count_ > cells_.size()) grow();
    return value;
  }

 private:
  static constexpr uint64_t kFree = UINT64_MAX;  // never a key
  struct Cell {
    uint64_t key = kFree;
    Value value = {};
  };

  Cell& cell_for(uint64_t key) {
    size_t at = (key * kGolden) >> (64 - bits_);
    while (cells_[at].key != key && cells_[at].key != kFree) at = (at + 1) & (cells_.size() - 1);
    return cells_[at];
  }

  void grow() {
    const std::vector<Cell> old = std::exchange(cells_, std::vector<Cell>(size_t(1) << ++bits_));
    for (const Cell& cell : old) {
      if (cell.key != kFree) cell_for(cell.key) = cell;
    }
  }

  int bits_ = 6;
  size_t count_ = 0;
  std::vector<Cell> cells_;
};

}  // namespace dtk::cuda
