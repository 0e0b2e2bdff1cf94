// A kernel here is a class with an Indexer, which prepares each row once, and a sum over the pairs
// of nodes of two such rows. Each thread has its own.
#include "exact/gram.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <vector>

#include "exact/partial_trees.hpp"
#include "exact/whole_productions.hpp"

namespace dtk::exact {
namespace {

constexpr double kCostOfAPair = 1000;

// Equal trees give exactly 1, since the root of a rounded square is the number itself.
double cosine(ExtendedFloat product, ExtendedFloat own, ExtendedFloat other) {
  return product.is_zero() ? 0 : std::clamp((product / sqrt(own * other)).value(), -1.0, 1.0);
}

// The first entry, in row-major order, that a double cannot hold. Threads share it.
class FirstFailure {
 public:
  void check(size_t row, size_t column, ExtendedFloat entry) {
    if (entry.is_zero() || std::isnormal(entry.value())) return;
    const std::lock_guard guard(lock_);
    if (!first_ || std::pair(row, column) < std::pair(first_->row, first_->column)) {
      first_ = {row, column, entry.log10()};
    }
  }
  std::optional<OutOfRange> get() const { return first_; }

 private:
  std::mutex lock_;
  std::optional<OutOfRange> first_;
};

Sample sample_of(const Trees& trees, size_t r, const std::vector<uint32_t>& label_kinds) {
  const int64_t* word_rows = trees.word_rows ? trees.word_rows + trees.forest.starts[r] : nullptr;
  return {trees.forest.row(r), label_kinds.data(), word_rows};
}

template <class Kernel>
class Gram {
 public:
  Gram(const WordVectors& words, const Weights& weights, const Job& job)
      : words_(words), weights_(weights), job_(job), indexer_(weights) {}

  std::optional<OutOfRange> fill(const Trees& a, const Trees* b, bool normalize, double* gram) {
    const Side rows = prepare(a, normalize), other = b ? prepare(*b, normalize) : Side();
    const Side& columns = b ? other : rows;

    // An item is a stretch of one row, so that one tree against many is threaded too.
    constexpr size_t kStretch = 256;
    const size_t height = rows.indices.size(), width = columns.indices.size();
    const size_t stretches = (width + kStretch - 1) / kStretch;
    FirstFailure failure;
    const double cost = kCostOfAPair * double(height) * double(width);
    run_parallel(job_, height * stretches, cost, [&](WorkerContext& worker) {
      Kernel kernel(weights_, words_, worker);
      for (size_t item; worker.next(item);) {
        const size_t i = item / stretches, first = item % stretches * kStretch;
        const size_t end = std::min(first + kStretch, width);
        for (size_t j = b ? first : std::max(first, i); j < end; ++j) {
          const ExtendedFloat entry = kernel(rows.indices[i], columns.indices[j]);
          const double value = gram[i * width + j] =
              normalize ? cosine(entry, rows.own[i], columns.own[j]) : entry.value();
          if (!b) gram[j * width + i] = value;
          if (!normalize && !std::isnormal(value)) failure.check(i, j, entry);
        }
      }
    });
    return failure.get();
  }

 private:
  struct Side {
    std::vector<uint32_t> label_kinds;
    std::vector<typename Kernel::Index> indices;
    std::vector<ExtendedFloat> own;  // each row's kernel with itself
  };

  Side prepare(const Trees& trees, bool with_own) {
    const Forest& forest = trees.forest;
    const size_t count = forest.rows();
    Side side{labels_.intern_all(forest.vocabulary), {}, {}};
    for (uint32_t& id : side.label_kinds) id += kHasVector + 1;
    side.indices.reserve(count);
    run_parallel({1, job_.poll}, count, 0, [&](WorkerContext& worker) {
      for (size_t r; worker.next(r);) {
        side.indices.push_back(indexer_.index(sample_of(trees, r, side.label_kinds)));
        worker.tick(64 * size_t(forest.row(r).nodes));
      }
    });
    if (!with_own) return side;
    side.own.resize(count);
    run_parallel(job_, count, kCostOfAPair * double(count), [&](WorkerContext& worker) {
      Kernel kernel(weights_, words_, worker);
      for (size_t r; worker.next(r);) {
        side.own[r] = kernel(side.indices[r], side.indices[r]);
      }
    });
    return side;
  }

  const WordVectors& words_;
  const Weights& weights_;
  const Job& job_;
  Vocabulary labels_;  // of both forests
  typename Kernel::Indexer indexer_;
};

// Cuts the pairs into stretches of like size, and gives where each starts, and then the end.
std::vector<size_t> stretches_of(const Forest& a, const Forest& b) {
  constexpr size_t kNodes = 1 << 15;
  const auto nodes_before = [&](size_t r) { return a.starts[r] + b.starts[r]; };
  std::vector<size_t> cuts{0};
  for (size_t r = 1; r <= a.rows(); ++r) {
    if (r == a.rows() || nodes_before(r) - nodes_before(cuts.back()) >= kNodes) cuts.push_back(r);
  }
  return cuts;
}

// Indexes the rows from `first` up to `end`. `label_kinds` gets the kinds of their labels alone.
template <class Indexer>
auto index_stretch(const Trees& trees, size_t first, size_t end, Vocabulary& labels,
                   std::vector<uint32_t>& label_kinds, Indexer& indexer, WorkerContext& worker) {
  const Forest& forest = trees.forest;
  label_kinds.resize(forest.vocabulary.size());
  for (size_t node = forest.starts[first]; node < forest.starts[end]; ++node) {
    const uint32_t id = forest.labels[node];
    label_kinds[id] = labels.intern(forest.vocabulary, id) + kHasVector + 1;
  }
  std::vector<decltype(indexer.index({}))> indices;
  for (size_t r = first; r < end; ++r) {
    indices.push_back(indexer.index(sample_of(trees, r, label_kinds)));
    worker.tick(64 * size_t(forest.row(r).nodes));
  }
  return indices;
}

// Each stretch numbers its own labels and productions. So indexing is threaded too, its tables stay
// small, and the order of a sum does not depend on the threads.
template <class Kernel>
std::optional<OutOfRange> pair_up(const Trees& a, const Trees& b, const WordVectors& words,
                                  const Weights& weights, bool normalize, const Job& job,
                                  double* values) {
  const std::vector<size_t> cuts = stretches_of(a.forest, b.forest);
  const double cost = 64 * double(a.forest.labels.size() + b.forest.labels.size());
  FirstFailure failure;
  run_parallel(job, cuts.size() - 1, cost, [&](WorkerContext& worker) {
    std::vector<uint32_t> a_kinds, b_kinds;
    for (size_t stretch; worker.next(stretch);) {
      const size_t first = cuts[stretch], end = cuts[stretch + 1];
      Vocabulary labels;
      typename Kernel::Indexer indexer(weights);
      const auto left = index_stretch(a, first, end, labels, a_kinds, indexer, worker);
      const auto right = index_stretch(b, first, end, labels, b_kinds, indexer, worker);
      Kernel kernel(weights, words, worker);
      for (size_t r = first; r < end; ++r) {
        const auto &x = left[r - first], &y = right[r - first];
        const ExtendedFloat entry = kernel(x, y);
        values[r] = normalize ? cosine(entry, kernel(x, x), kernel(y, y)) : entry.value();
        if (!normalize) failure.check(r, r, entry);
      }
    }
  });
  return failure.get();
}

template <class Kernel>
struct Chosen {
  using Type = Kernel;
};

// Calls `fill` with the type of the kernel.
template <class Fill>
std::optional<OutOfRange> with_kernel(const Weights& weights, bool has_vectors, Fill fill) {
  if (weights.is_partial()) {
    return has_vectors ? fill(Chosen<PartialTrees<Cosine>>())
                       : fill(Chosen<PartialTrees<Equality>>());
  }
  return has_vectors ? fill(Chosen<WholeProductions<Cosine>>())
                     : fill(Chosen<WholeProductions<Equality>>());
}

}  // namespace

std::optional<OutOfRange> fill_gram(const Trees& a, const Trees* b, const WordVectors& words,
                                    const Weights& weights, bool normalize, const Job& job,
                                    double* gram) {
  return with_kernel(weights, a.word_rows, [&](auto chosen) {
    using Kernel = typename decltype(chosen)::Type;
    return Gram<Kernel>(words, weights, job).fill(a, b, normalize, gram);
  });
}

std::optional<OutOfRange> fill_pairs(const Trees& a, const Trees* b, const WordVectors& words,
                                     const Weights& weights, bool normalize, const Job& job,
                                     double* values) {
  return with_kernel(weights, a.word_rows, [&](auto chosen) {
    using Kernel = typename decltype(chosen)::Type;
    return pair_up<Kernel>(a, b ? *b : a, words, weights, normalize, job, values);
  });
}

}  // namespace dtk::exact
