#include "sparse/row_builder.hpp"

#include "cpu/loops.hpp"

namespace dtk::sparse {

// Either way, a column's entries stay in listed order, which is the order of their sum.
void RowBuilder::sort_by_column(size_t dim) {
  constexpr size_t kMostKeys = 4096;  // a network's work for each key grows with their number
  const auto sort_keys = cpu::instruction_set().sort_keys;
  // A key is a column, and below it a position in the bits that the column leaves free.
  const unsigned position_bits = unsigned(__builtin_clz(uint32_t(dim - 1) | 1));
  const size_t count = count_, positions = size_t(1) << position_bits;
  if (!sort_keys || count > std::min(kMostKeys, positions)) return radix_sort(dim);
  if (keys_.size() < count + cpu::kSpareKeys) keys_.resize(count + cpu::kSpareKeys);
  uint32_t* const keys = keys_.data();
  const Entry* const from = entries_.data();
  Entry* const to = spare_.data();
  for (uint32_t i = 0; i < uint32_t(count); ++i) keys[i] = from[i].column << position_bits | i;
  sort_keys(keys, count);
#pragma GCC unroll 4
  for (size_t i = 0; i < count; ++i) to[i] = from[keys[i] & (positions - 1)];
  entries_.swap(spare_);
}

void RowBuilder::radix_sort(size_t dim) {
  constexpr unsigned kDigitBits = 7, kDigits = 1 << kDigitBits;
  const size_t count = count_;
  uint32_t counts[kDigits] = {}, places[kDigits];
  for (size_t i = 0; i < count; ++i) ++counts[entries_[i].column % kDigits];
  for (unsigned shift = 0; (size_t(1) << shift) < dim; shift += kDigitBits) {
    for (uint32_t digit = 0, place = 0; digit < kDigits; ++digit) {
      places[digit] = place;
      place += std::exchange(counts[digit], 0);
    }
    const Entry* const from = entries_.data();
    Entry* const to = spare_.data();
    for (size_t i = 0; i < count; ++i) {
      const Entry entry = from[i];
      const uint32_t digits = entry.column >> shift;
      to[places[digits % kDigits]++] = entry;
      ++counts[digits / kDigits % kDigits];  // for the next pass
    }
    entries_.swap(spare_);
  }
}

// The unit is 1, unless doubles could not hold the squares of the row's weights.
void RowBuilder::choose_unit(const std::vector<ExtendedFloat>& weights) {
  unit_ = 1;
  const auto is_extreme = [](ExtendedFloat weight) {
    return !weight.is_zero() && !(weight.value() > 0x1p-200 && weight.value() < 0x1p200);
  };
  if (count_ > 0 && std::any_of(weights.begin(), weights.end(), is_extreme)) {
    unit_ = weights[entries_[0].value / 2];
    for (size_t i = 1; i < count_; ++i) {
      const ExtendedFloat weight = weights[entries_[i].value / 2];
      if (ratio(weight, unit_) > 1) unit_ = weight;
    }
  }
  values_.resize(2 * weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    values_[2 * i] = ratio(weights[i], unit_);
    values_[2 * i + 1] = -values_[2 * i];
  }
}

// Leaves each column once in columns_, with its sum.
void RowBuilder::merge() {
  const Entry* const entries = entries_.data();
  const double* const values = values_.data();
  uint32_t* const columns = columns_.data();
  double* const sums = sums_.data();
  std::fill_n(sums, count_, 0.0);
  size_t last = SIZE_MAX;
  uint32_t previous = UINT32_MAX;
#pragma GCC unroll 2
  for (size_t i = 0, count = count_; i < count; ++i) {
    const Entry entry = entries[i];
    last += entry.column != previous;
    columns[last] = previous = entry.column;
    sums[last] += values[entry.value];
  }
  count_ = last + 1;
}

void RowBuilder::measure() {
  double least = INFINITY, peak = 0;
#pragma GCC unroll 4
  for (size_t i = 0; i < count_; ++i) {
    const double size = std::abs(sums_[i]);
    least = least < size ? least : size;
    peak = peak > size ? peak : size;
  }
  least_ = least;
  peak_ = peak;
  factor_ = normalize_ && !is_zero() ? ExtendedFloat(1 / norm()) : unit_ * scale_;
}

double RowBuilder::norm() const {
  double squares = 0;
  for (size_t i = 0; i < count_; ++i) squares += sums_[i] * sums_[i];
  return std::sqrt(squares);
}

}  // namespace dtk::sparse
