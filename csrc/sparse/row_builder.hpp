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
#include "sparse/listing.hpp"

namespace dtk::sparse {

// The stored numbers of some rows.
template <class T>
struct Numbers {
  std::vector<int32_t> columns;
  std::vector<T> values;
};

// One thread's working memory. It holds the last row built.
class RowBuilder {
 public:
  RowBuilder(double scale, bool normalize) : scale_(scale), normalize_(normalize) {}

  template <class Columns>
  void build(const Listing& listing, const Columns& columns) {
    if (entries_.size() < listing.size()) {
      entries_.resize(listing.size());
      spare_.resize(entries_.size());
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
    double squares = 0, peak = 0;
    for (size_t i = 0; i < count_; ++i) {
      sums_[i] *= columns.factor(entries_[i].column);
      squares += sums_[i] * sums_[i];
      peak = std::max(peak, std::abs(sums_[i]));
    }
    peak_ = peak;
    norm_ = std::sqrt(squares);
    factor_ = normalize_ && norm_ > 0 ? ExtendedFloat(1 / norm_) : unit_ * scale_;
  }

  ExtendedFloat length() const { return factor_ * norm_; }

  // What an occurrence of this weight adds to the row, in size.
  double value_of(ExtendedFloat weight) const { return (weight / unit_ * factor_).value(); }

  // The base 10 logarithm of the row's norm, if T cannot hold the row.
  template <class T>
  std::optional<double> out_of_range() const {
    if (norm_ == 0 || peak_fits<T>((factor_ * peak_).value())) return std::nullopt;
    return (factor_ * norm_).log10();
  }

  // For a row that is in range. Returns how many numbers it stored: none that is zero or subnormal.
  template <class T>
  size_t append_to(Numbers<T>& out) const {
    if (norm_ == 0) return 0;
    const size_t start = out.columns.size();
    out.columns.resize(start + count_);
    out.values.resize(start + count_);
    int32_t* const columns = out.columns.data() + start;
    T* const values = out.values.data() + start;
    // A factor that a double cannot hold is applied in two halves.
    const double second = std::isnormal(factor_.value()) ? 1 : sqrt(factor_).value();
    const double first = (factor_ / second).value();
    size_t kept = 0;
    for (size_t i = 0; i < count_; ++i) {
      const double value = sums_[i] * first * second;
      columns[kept] = int32_t(entries_[i].column);
      values[kept] = T(value);
      kept += std::abs(value) >= std::numeric_limits<T>::min();
    }
    out.columns.resize(start + kept);
    out.values.resize(start + kept);
    return kept;
  }

 private:
  struct Entry {
    uint32_t column;
    uint32_t value;  // an index into values_
  };

  void sort_by_column(size_t dim);
  void choose_unit(const std::vector<ExtendedFloat>& weights);
  void merge();

  const double scale_;
  const bool normalize_;
  std::vector<Entry> entries_, spare_;
  std::vector<double> values_;  // each weight in units, and then its negative
  std::vector<double> sums_;    // by entry, in units
  size_t count_ = 0;
  ExtendedFloat unit_, factor_;  // the row is factor_ times sums_
  double norm_ = 0, peak_ = 0;   // of sums_
};

}  // namespace dtk::sparse
