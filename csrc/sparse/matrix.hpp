// A forest's sparse vectors, made on several threads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <numeric>
#include <vector>

#include "encoder.hpp"
#include "sparse/row_builder.hpp"

namespace dtk::sparse {

// How many numbers there are is known only at the end. So each thread first keeps its rows in
// chunks of its own. Those are few and large, so that the allocator can hand the same pages to the
// next call.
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
    const size_t chunk_room = std::min(kMostChunkRoom, kRoomForANode * forest.labels.size());
    run_parallel(job, blocks_.size(), cost, [&](WorkerContext& worker) {
      const auto listing = Listing::of(rules);
      RowBuilder builder(rules.weights.scale, rules.repeats, normalize);
      std::shared_ptr<Chunk> chunk;
      for (size_t b; worker.next(b);) {
        std::vector<Run>& runs = blocks_[b].runs;
        for (size_t r = b * block_rows_; r < std::min((b + 1) * block_rows_, forest.rows()); ++r) {
          listing->list(forest, r, worker);
          builder.build(*listing, columns);
          if (const auto log10_norm = builder.out_of_range<T>()) {
            blocks_[b].failures.push_back({r, *log10_norm});
            continue;
          }
          if (!chunk || chunk->used + builder.size() > chunk->room) {
            chunk = std::make_shared<Chunk>(std::max(chunk_room, builder.size()));
          }
          if (runs.empty() || runs.back().chunk != chunk) runs.push_back({chunk, chunk->used, 0});
          const size_t stored =
              builder.store(chunk->columns() + chunk->used, chunk->values() + chunk->used);
          chunk->used += stored;
          runs.back().size += stored;
          starts_[r + 1] = stored;
        }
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

  // Fills the three arrays of the CSR format, and frees the chunks on the way.
  template <class Index>
  void move_to(T* values, Index* columns, Index* starts, const Job& job) {
    std::copy(starts_.begin(), starts_.end(), starts);
    run_parallel(job, blocks_.size(), 8 * double(size()), [&](WorkerContext& worker) {
      for (size_t b; worker.next(b);) {
        size_t start = starts_[b * block_rows_];
        for (const Run& run : std::exchange(blocks_[b].runs, {})) {
          std::copy_n(run.chunk->columns() + run.start, run.size, columns + start);
          std::copy_n(run.chunk->values() + run.start, run.size, values + start);
          start += run.size;
          worker.tick(run.size);
        }
      }
    });
  }

 private:
  static constexpr size_t kBlockNodes = 2048;  // on average
  static constexpr double kCostOfANode = 200;
  static constexpr size_t kRoomForANode = 4, kMostChunkRoom = 1 << 21;  // in numbers

  // Room for stored numbers and their columns. Its pages cost nothing until they are written.
  struct Chunk {
    explicit Chunk(size_t numbers)
        : room(numbers), bytes(new char[room * (sizeof(T) + sizeof(int32_t))]) {}
    T* values() const { return reinterpret_cast<T*>(bytes.get()); }
    int32_t* columns() const { return reinterpret_cast<int32_t*>(values() + room); }

    size_t room, used = 0;
    std::unique_ptr<char[]> bytes;
  };
  // The numbers of consecutive rows.
  struct Run {
    std::shared_ptr<Chunk> chunk;
    size_t start, size;
  };
  // The rows that a thread takes at once.
  struct Block {
    std::vector<Run> runs;
    std::vector<RowOutOfRange> failures;
  };

  const size_t block_rows_;
  std::vector<Block> blocks_;
  std::vector<size_t> starts_;
};

}  // namespace dtk::sparse
