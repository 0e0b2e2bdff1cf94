// Turns a listing into one row of a sparse matrix: sorted by column, merged and scaled.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "sparse/columns.hpp"
#include "sparse/tally.hpp"

namespace dtk::sparse {

// One thread's working memory. It holds the last row built.
class RowBuilder {
 public:
  RowBuilder(double scale, Repeats repeats, bool normalize) : scale_(scale), normalize_(normalize) {
    if (repeats != Repeats::kSum) tally_.emplace(repeats);  // or else merging columns does it
  }

  template <class Columns>
  void build(const Listing& listing, const Columns& columns) {
    if (!tally_) return sum(listing, columns);
    tally_->count(listing);
    sum(*tally_, columns);
  }

  // The most numbers that the row stores.
  size_t size() const { return count_; }
  ExtendedFloat length() const { return factor_ * norm(); }

  // What an occurrence of this hash and weight adds to the row, in size.
  double value_of(uint64_t hash, ExtendedFloat weight) const {
    return (weight / unit_ * factor_).value() * (tally_ ? tally_->share_left(hash) : 1);
  }

  // The base 10 logarithm of the row's norm, if T cannot hold the row.
  template <class T>
  std::optional<double> out_of_range() const {
    if (is_zero() || peak_fits<T>((factor_ * peak_).value())) return std::nullopt;
    return length().log10();
  }

  // For a row that is in range. Returns how many numbers it stored: none that is zero or subnormal.
  template <class T>
  size_t store(int32_t* columns, T* values) const {
    if (is_zero()) return 0;
    // A factor that a double cannot hold is applied in two halves.
    const double second = std::isnormal(factor_.value()) ? 1 : sqrt(factor_).value();
    const double first = (factor_ / second).value();
    const size_t count = count_;
    const double* const sums = sums_.data();
    if (least_ * first * second >= std::numeric_limits<T>::min()) {
      std::copy_n(columns_.data(), count, columns);
      for (size_t i = 0; i < count; ++i) values[i] = T(sums[i] * first * second);
      return count;
    }
    size_t kept = 0;
    for (size_t i = 0; i < count; ++i) {
      const double value = sums[i] * first * second;
      columns[kept] = int32_t(columns_[i]);
      values[kept] = T(value);
      kept += std::abs(value) >= std::numeric_limits<T>::min();
    }
    return kept;
  }

 private:
  struct Entry {
    uint32_t column;
    uint32_t value;  // an index into values_
  };

  template <class Listed, class Columns>
  void sum(const Listed& listing, const Columns& columns) {
    if (entries_.size() < listing.size()) {
      entries_.resize(listing.size());
      spare_.resize(entries_.size());
      columns_.resize(entries_.size());
      sums_.resize(entries_.size());
    }
    size_t count = 0;
    for (const Occurrence& occurrence : listing) {
      if (Place place; columns.find(occurrence.hash, place)) {
        entries_[count++] = {place.column, 2 * occurrence.weight + place.negative};
      }
    }
    count_ = count;
    sort_by_column(columns.dim);
    choose_unit(listing.weights());
    merge();
    for (size_t i = 0; i < count_; ++i) sums_[i] *= columns.factor(columns_[i]);
    measure();
  }

  void sort_by_column(size_t dim);
  void radix_sort(size_t dim);
  void choose_unit(const std::vector<ExtendedFloat>& weights);
  void merge();
  void measure();
  double norm() const;                                 // of sums_
  bool is_zero() const { return peak_ * peak_ == 0; }  // whether that norm is

  const double scale_;
  const bool normalize_;
  std::optional<Tally> tally_;
  std::vector<Entry> entries_, spare_;
  std::vector<uint32_t> keys_, columns_;
  std::vector<double> values_;  // each weight in units, and then its negative
  std::vector<double> sums_;    // one for each of columns_, in units
  size_t count_ = 0;
  ExtendedFloat unit_, factor_;  // the row is factor_ times sums_
  double least_ = 0, peak_ = 0;  // the smallest and the largest size in sums_
};

}  // namespace dtk::sparse
