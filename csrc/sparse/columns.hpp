// The two ways in which fragments find their columns.
#pragma once

#include <cstdint>
#include <vector>

#include "flat_map.hpp"

namespace dtk::sparse {

constexpr size_t kMaxDim = 1 << 30;

struct Place {
  uint32_t column;
  bool negative;
};

// The hash's high bits pick the column, and its lowest the sign.
struct HashedColumns {
  size_t dim;

  bool find(uint64_t hash, Place& place) const {
    place = {uint32_t((__uint128_t(hash) * dim) >> 64), bool(hash & 1)};
    return true;
  }
  double factor(uint32_t) const { return 1; }
};

// Each fragment of a vocabulary has a column of its own, with a factor. Others have none.
class FittedColumns {
 public:
  FittedColumns(const uint64_t* hashes, const double* factors, size_t count)
      : dim(count), columns_(count), factors_(factors, factors + count) {
    for (uint32_t column = 0; column < count; ++column) {
      columns_.get(hashes[column], [&] { return column; });
    }
  }

  bool find(uint64_t hash, Place& place) const {
    const uint32_t* column = columns_.find(hash);
    if (column) place = {*column, false};
    return column;
  }
  double factor(uint32_t column) const { return factors_[column]; }

  const size_t dim;

 private:
  FlatMap<uint32_t> columns_;
  std::vector<double> factors_;
};

}  // namespace dtk::sparse
