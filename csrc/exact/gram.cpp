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
    std::mutex lock;
    std::optional<OutOfRange> failure;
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
          if (normalize || entry.is_zero() || std::isnormal(value)) continue;
          const std::lock_guard guard(lock);
          if (!failure || std::pair(i, j) < std::pair(failure->row, failure->column)) {
            failure = {i, j, entry.log10()};
          }
        }
      }
    });
    return failure;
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
        const int64_t* word_rows = trees.word_rows ? trees.word_rows + forest.starts[r] : nullptr;
        side.indices.push_back(indexer_.index({forest.row(r), side.label_kinds.data(), word_rows}));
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

}  // namespace

std::optional<OutOfRange> fill_gram(const Trees& a, const Trees* b, const WordVectors& words,
                                    const Weights& weights, bool normalize, const Job& job,
                                    double* gram) {
  const auto fill = [&](auto&& with) { return with.fill(a, b, normalize, gram); };
  if (weights.is_partial()) {
    return a.word_rows ? fill(Gram<PartialTrees<Cosine>>(words, weights, job))
                       : fill(Gram<PartialTrees<Equality>>(words, weights, job));
  }
  return a.word_rows ? fill(Gram<WholeProductions<Cosine>>(words, weights, job))
                     : fill(Gram<WholeProductions<Equality>>(words, weights, job));
}

}  // namespace dtk::exact
