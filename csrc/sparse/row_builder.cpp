#include "sparse/row_builder.hpp"

namespace dtk::sparse {

// A radix sort: it has no branch to mispredict, and keeps a column's entries in listed order.
void RowBuilder::sort_by_column(size_t dim) {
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
      if ((weight / unit_).value() > 1) unit_ = weight;
    }
  }
  values_.resize(2 * weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    values_[2 * i] = (weights[i] / unit_).value();
    values_[2 * i + 1] = -values_[2 * i];
  }
}

// Leaves one entry a column, with its sum.
void RowBuilder::merge() {
  Entry* const entries = entries_.data();
  double* const sums = sums_.data();
  std::fill_n(sums, count_, 0.0);
  size_t columns = 0;
  uint32_t previous = UINT32_MAX;
  for (size_t i = 0, count = count_; i < count; ++i) {
    const Entry entry = entries[i];
    columns += entry.column != previous;
    entries[columns - 1].column = previous = entry.column;
    sums[columns - 1] += values_[entry.value];
  }
  count_ = columns;
}

}  // namespace dtk::sparse
