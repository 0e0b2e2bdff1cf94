// What a forward pass keeps for the backward pass, within a budget that all such passes share.
#pragma once

#include <algorithm>
#include <atomic>
#include <vector>

#include "cpu/adjoint.hpp"
#include "cpu/forward_pass.hpp"
#include "cpu/scratch_pool.hpp"

namespace dtk::cpu {

template <class Algebra>
class KeptPass : public Recording::Contents {
 public:
  // One thread's rows, in both passes.
  struct Part {
    size_t first_row = 0, end_row = 0;
    ScratchPool::Loan scratch;
    typename Leaves<Algebra>::LearnedLabels learned;
    std::vector<typename Tape<Algebra>::Recorded> recorded;  // in order
    LabelSums sums;
  };

  // The parts have about as many nodes each. `room` is what is left of the budget, in bytes.
  KeptPass(const Forest& forest, size_t threads, std::atomic<size_t>& room)
      : parts(std::min(threads, forest.rows())), holds(forest.rows()), room_(room) {
    const auto& starts = forest.starts;
    size_t end_row = forest.rows();
    for (size_t i = parts.size(); i-- > 0; end_row = parts[i].first_row) {
      const size_t node = forest.labels.size() * i / parts.size();
      parts[i].first_row =
          size_t(std::lower_bound(starts.begin(), starts.end(), node) - starts.begin());
      parts[i].end_row = end_row;
    }
  }
  ~KeptPass() override { room_ += reserved_; }

  // Gives each part a scratch and an equal share of the room, for its learned labels and then for
  // each row that fits. Returns whether there is anything to keep.
  bool choose_rows(const SharedPass<Algebra>& call, Wants wants, ScratchPool& pool) {
    if (call.supplied.weights.is_partial() || parts.empty()) return false;
    const size_t share = room_ / parts.size(), learned = learned_labels(call);
    const size_t vector_bytes =
        call.algebra.padded_length() * sizeof(typename Algebra::Scalar) + sizeof(Slot);
    size_t needed = 0, charged = 0;
    for (Part& part : parts) {
      const size_t nodes = call.forest.starts[part.end_row] - call.forest.starts[part.first_row];
      size_t bytes = 2 * std::min(learned, nodes) * vector_bytes;  // x(n) and head(n)
      if (bytes > share) return false;
      for (size_t r = part.first_row; Algebra::kIsWorthKeeping && r < part.end_row; ++r) {
        const Row row = call.forest.row(r);
        const size_t row_bytes = most_vectors(row, wants) * vector_bytes +
                                 row.nodes * sizeof(typename Tape<Algebra>::Record);
        holds[r] = fits_tape(call, r) && bytes + row_bytes <= share;
        if (holds[r]) bytes += row_bytes;
      }
      // A used scratch saves page faults, but all of it stays out of others' reach.
      part.scratch = pool.borrow(std::min(share, 4 * bytes) + ScratchPool::kAlwaysKept);
      needed += bytes;
      charged += std::clamp(part.scratch->bytes(), bytes, share);
    }
    return needed > 0 && reserve(charged);
  }

  std::vector<Part> parts;
  std::vector<bool> holds;  // for each row, whether it is recorded

 private:
  static size_t learned_labels(const SharedPass<Algebra>& call) {
    if (!call.supplied.labels) return 0;
    const int64_t* rows = call.supplied.label_rows;
    const size_t labels = call.forest.vocabulary.size();
    return labels - size_t(std::count(rows, rows + labels, kNoRow));
  }

  // Each node has its up(n), and for the terms its s(n) too. A prefix stands between two children,
  // so there are fewer of those than words. One more is for the row's unit vector.
  static size_t most_vectors(const Row& row, Wants wants) {
    const size_t words = size_t(std::count(row.sizes, row.sizes + row.nodes, 1u));
    return row.nodes + (wants.terms ? row.nodes - words : 0) + words + 1;
  }

  bool reserve(size_t bytes) {
    for (size_t left = room_; left >= bytes;) {
      if (!room_.compare_exchange_weak(left, left - bytes)) continue;
      reserved_ += bytes;
      return true;
    }
    return false;
  }

  std::atomic<size_t>& room_;
  size_t reserved_ = 0;
};

}  // namespace dtk::cpu
