// A map from 64-bit keys, in one array. std::unordered_map is too slow for the hot paths.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "hash.hpp"

namespace dtk {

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
    Cell& cell = cells_[place_of(key)];
    if (cell.key == key) return cell.value;
    const Value value = make();
    cell = {key, value};
    if (2 * ++count_ > cells_.size()) grow();
    return value;
  }

  // Null if the key has no value.
  const Value* find(uint64_t key) const {
    const Cell& cell = cells_[place_of(key)];
    return cell.key == kFree ? nullptr : &cell.value;
  }

 private:
  static constexpr uint64_t kFree = UINT64_MAX;  // never a key
  struct Cell {
    uint64_t key = kFree;
    Value value = {};
  };

  size_t place_of(uint64_t key) const {
    size_t at = (key * kGolden) >> (64 - bits_);
    while (cells_[at].key != key && cells_[at].key != kFree) at = (at + 1) & (cells_.size() - 1);
    return at;
  }

  void grow() {
    const std::vector<Cell> old = std::exchange(cells_, std::vector<Cell>(size_t(1) << ++bits_));
    for (const Cell& cell : old) {
      if (cell.key != kFree) cells_[place_of(cell.key)] = cell;
    }
  }

  int bits_ = 6;
  size_t count_ = 0;
  std::vector<Cell> cells_;
};

}  // namespace dtk
