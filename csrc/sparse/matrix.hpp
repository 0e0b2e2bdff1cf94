// A forest's sparse vectors, made on several threads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "encoder.hpp"
#include "sparse/row_builder.hpp"

namespace dtk::sparse {

// How many numbers there are is known only at the end. So the rows are first kept in blocks.
template <class T>
class Matrix {
 public:
  template <class Columns>
  Matrix(const Forest& forest, const Rules& rules, const Columns& columns, bool normalize,
         const Job& job)
      : block_rows_(1 + kBlockNodes * forest.rows() / (1 + forest.labels.size() + forest.rows())),
        blocks_((forest.rows() + block_rows_ - 1) / block_rows_),
        starts_(forest.rows() + 1) {
    const double cost = kCostOfANode * double(forest.labels.size());
    run_parallel(job, blocks_.size(), cost, [&](WorkerContext& worker) {
      const auto listing = Listing::of(rules);
      RowBuilder builder(rules.weights.scale, normalize);
      Numbers<T> numbers;
      for (size_t b; worker.next(b);) {
        numbers.columns.clear();
        numbers.values.clear();
        for (size_t r = b * block_rows_; r < std::min((b + 1) * block_rows_, forest.rows()); ++r) {
          listing->list(forest, r, worker);
          builder.build(*listing, columns);
          if (const auto log10_norm = builder.out_of_range<T>()) {
            blocks_[b].failures.push_back({r, *log10_norm});
          } else {
            starts_[r + 1] = builder.append_to(numbers);
          }
        }
        blocks_[b].numbers = numbers;
      }
    });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  }

  size_t size() const { return starts_.back(); }

  // The rows that T cannot hold, in order. They are left empty.
  std::vector<RowOutOfRange> failures() const {
    std::vector<RowOutOfRange> all;
    for (const Block& block : blocks_) {
      all.insert(all.end(), block.failures.begin(), block.failures.end());
    }
    return all;
  }

  // Fills the three arrays of the CSR format, and frees each block on the way.
  template <class Index>
  void move_to(T* values, Index* columns, Index* starts, const Job& job) {
    std::copy(starts_.begin(), starts_.end(), starts);
    run_parallel(job, blocks_.size(), 8 * double(size()), [&](WorkerContext& worker) {
      for (size_t b; worker.next(b);) {
        const Numbers<T> numbers = std::move(blocks_[b].numbers);
        const size_t start = starts_[b * block_rows_];
        std::copy(numbers.columns.begin(), numbers.columns.end(), columns + start);
        std::copy(numbers.values.begin(), numbers.values.end(), values + start);
        worker.tick(numbers.values.size());
      }
    });
  }

 private:
  static constexpr size_t kBlockNodes = 2048;  // on average
  static constexpr double kCostOfANode = 200;

  struct Block {
    Numbers<T> numbers;
    std::vector<RowOutOfRange> failures;
  };

  const size_t block_rows_;
  std::vector<Block> blocks_;
  std::vector<size_t> starts_;
};

}  // namespace dtk::sparse
