// For inner nodes m and n with the same production (their label and their children's labels),
//
//   Δ(m,n) = node² · Π (w(c)·w(c') + Δ(c,c')),   w = word or stop,
//
// and for all others Δ = 0. So nodes are sorted by production and only equal ones are paired.
// Δ(c,c') is of use to one pair alone, that of the two parents, so each pair is computed once with
// no table.
#include "exact_kernel.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <mutex>
#include <string_view>
#include <vector>

#include "extended_float.hpp"

namespace dtk {
namespace {

constexpr uint32_t kNone = UINT32_MAX;

// An inner node under the id by which it is matched.
struct Entry {
  uint32_t id, node;
  bool operator<(const Entry& other) const {
    return id != other.id ? id < other.id : node < other.node;
  }
};

struct IndexedRow {
  struct Node {
    uint32_t production = kNone;  // kNone for a word
    uint32_t parent_production = kNone, position = 0;
  };
  Row row;
  std::vector<Node> nodes;
  std::vector<Entry> by_production, by_label;
};

// Gives equal labels and equal productions equal ids across forests.
class Indexer {
 public:
  std::vector<IndexedRow> index(const Forest& forest, bool with_labels, const Job& job) {
    const std::vector<uint32_t> label_ids = labels_.intern_all(forest.vocabulary);
    std::vector<IndexedRow> rows(forest.rows());
    run_parallel({1, job.poll}, rows.size(), 0, [&](WorkerContext& worker) {
      for (size_t r; worker.next(r);) {
        rows[r] = index_row(forest.row(r), label_ids, with_labels);
        worker.tick(64 * size_t(rows[r].row.nodes));
      }
    });
    return rows;
  }

 private:
  IndexedRow index_row(const Row& row, const std::vector<uint32_t>& label_ids, bool with_labels) {
    IndexedRow indexed{row, std::vector<IndexedRow::Node>(row.nodes), {}, {}};
    for (uint32_t node = 0; node < row.nodes; ++node) {
      if (row.is_word(node)) continue;
      rule_.assign(1, label_ids[row.labels[node]]);
      for (uint32_t child = node + 1; child < row.end(node); child = row.end(child)) {
        indexed.nodes[child].position = uint32_t(rule_.size());
        rule_.push_back(label_ids[row.labels[child]]);
      }
      const uint32_t production = productions_.intern(
          {reinterpret_cast<const char*>(rule_.data()), rule_.size() * sizeof(uint32_t)});
      indexed.nodes[node].production = production;
      for (uint32_t child = node + 1; child < row.end(node); child = row.end(child)) {
        indexed.nodes[child].parent_production = production;
      }
      indexed.by_production.push_back({production, node});
      if (with_labels) indexed.by_label.push_back({rule_[0], node});
    }
    std::sort(indexed.by_production.begin(), indexed.by_production.end());
    std::sort(indexed.by_label.begin(), indexed.by_label.end());
    return indexed;
  }

  Vocabulary labels_, productions_;
  std::vector<uint32_t> rule_;
};

// Calls visit(a_first, a_last, b_first, b_last) for each id that both lists hold.
template <class Visit>
void for_each_match(const std::vector<Entry>& a, const std::vector<Entry>& b, Visit visit) {
  for (auto i = a.begin(), j = b.begin(); i != a.end() && j != b.end();) {
    if (i->id < j->id) {
      ++i;
    } else if (j->id < i->id) {
      ++j;
    } else {
      const auto a_first = i, b_first = j;
      while (i != a.end() && i->id == a_first->id) ++i;
      while (j != b.end() && j->id == b_first->id) ++j;
      visit(a_first, i, b_first, j);
    }
  }
}

template <class Number>
class PairSum {
 public:
  PairSum(const Weights& weights, WorkerContext& worker) : weights_(weights), worker_(worker) {}

  Number operator()(const IndexedRow& a, const IndexedRow& b) {
    Number sum = 0;
    for_each_match(a.by_production, b.by_production, [&](auto i, auto i_end, auto j0, auto j_end) {
      for (; i != i_end; ++i) {
        worker_.tick(8 * size_t(j_end - j0));
        for (auto j = j0; j != j_end; ++j) {
          const auto &m = a.nodes[i->node], &n = b.nodes[j->node];
          const bool reached_from_parents = m.parent_production != kNone &&
                                            m.parent_production == n.parent_production &&
                                            m.position == n.position;
          if (!reached_from_parents) sum = sum + from_pair(a, i->node, b, j->node);
        }
      }
    });
    for_each_match(a.by_label, b.by_label, [&](auto i, auto i_end, auto j, auto j_end) {
      sum = sum + Number(weights_.lone) * weights_.lone * (double(i_end - i) * double(j_end - j));
    });
    return sum * weights_.scale * weights_.scale;
  }

 private:
  struct Frame {
    uint32_t child_a, child_b, end_a;
    Number product;
  };

  // Δ(m,n), plus Δ of every pair that it depends on.
  Number from_pair(const IndexedRow& a, uint32_t m, const IndexedRow& b, uint32_t n) {
    const Number node2 = Number(weights_.node) * weights_.node;
    const Number stop2 = Number(weights_.stop) * weights_.stop;
    Number sum = 0;
    for (Frame top{m + 1, n + 1, a.row.end(m), node2};;) {
      if (top.child_a == top.end_a) {
        const Number delta = top.product;
        sum = sum + delta;
        if (stack_.empty()) return sum;
        top = stack_.back();
        stack_.pop_back();
        top.product = top.product * (stop2 + delta);
        continue;
      }
      worker_.tick(16);
      const uint32_t c = top.child_a, d = top.child_b;
      top.child_a = a.row.end(c);
      top.child_b = b.row.end(d);
      if (!a.row.is_word(c) && a.nodes[c].production == b.nodes[d].production) {
        stack_.push_back(top);
        top = {c + 1, d + 1, a.row.end(c), node2};
      } else {
        top.product = top.product * leaf_weight(a.row, c) * leaf_weight(b.row, d);
      }
    }
  }

  double leaf_weight(const Row& row, uint32_t node) const {
    return row.is_word(node) ? weights_.word : weights_.stop;
  }

  const Weights& weights_;
  WorkerContext& worker_;
  std::vector<Frame> stack_;
};

// Uses plain doubles where the trees are too small for any product to leave their range.
class Kernel {
 public:
  Kernel(const Weights& weights, WorkerContext& worker)
      : in_doubles_(weights, worker),
        in_extended_floats_(weights, worker),
        worker_(worker),
        // A matched node multiplies Δ by at least node² and by at most 2.
        most_nodes_for_doubles_(900 / std::max(1.0, -2 * std::log2(weights.node)) - 1) {}

  ExtendedFloat operator()(const IndexedRow& a, const IndexedRow& b) {
    worker_.tick(16 + 2 * size_t(a.row.nodes + b.row.nodes));
    return std::min(a.row.nodes, b.row.nodes) < most_nodes_for_doubles_
               ? ExtendedFloat(in_doubles_(a, b))
               : in_extended_floats_(a, b);
  }

 private:
  PairSum<double> in_doubles_;
  PairSum<ExtendedFloat> in_extended_floats_;
  WorkerContext& worker_;
  double most_nodes_for_doubles_;
};

constexpr double kCostOfAPair = 1000;

std::vector<ExtendedFloat> norms(const std::vector<IndexedRow>& rows, const Weights& weights,
                                 const Job& job) {
  std::vector<ExtendedFloat> result(rows.size());
  run_parallel(job, rows.size(), kCostOfAPair * double(rows.size()), [&](WorkerContext& worker) {
    Kernel kernel(weights, worker);
    for (size_t r; worker.next(r);) result[r] = sqrt(kernel(rows[r], rows[r]));
  });
  return result;
}

}  // namespace

std::optional<KernelOutOfRange> exact_kernel(const Forest& a, const Forest* b,
                                             const Weights& weights, bool normalize, const Job& job,
                                             double* gram) {
  Indexer indexer;
  const bool with_labels = weights.lone != 0;
  const auto rows = indexer.index(a, with_labels, job);
  const auto other = b ? indexer.index(*b, with_labels, job) : std::vector<IndexedRow>();
  const auto& columns = b ? other : rows;
  std::vector<ExtendedFloat> row_norms, column_norms;
  if (normalize) {
    row_norms = norms(rows, weights, job);
    column_norms = b ? norms(columns, weights, job) : row_norms;
  }

  // An item is a stretch of one row, so that one tree against many is threaded too.
  constexpr size_t kStretch = 256;
  const size_t width = columns.size(), stretches = (width + kStretch - 1) / kStretch;
  std::mutex lock;
  std::optional<KernelOutOfRange> failure;
  const double cost = kCostOfAPair * double(rows.size()) * double(width);
  run_parallel(job, rows.size() * stretches, cost, [&](WorkerContext& worker) {
    Kernel kernel(weights, worker);
    for (size_t item; worker.next(item);) {
      const size_t i = item / stretches, first = item % stretches * kStretch;
      for (size_t j = b ? first : std::max(first, i); j < std::min(first + kStretch, width); ++j) {
        ExtendedFloat entry = kernel(rows[i], columns[j]);
        if (normalize && !entry.is_zero()) entry = entry / (row_norms[i] * column_norms[j]);
        const double value = gram[i * width + j] = entry.value();
        if (!b) gram[j * width + i] = value;
        if (normalize || entry.is_zero() || (value >= DBL_MIN && value <= DBL_MAX)) continue;
        const std::lock_guard guard(lock);
        if (!failure || std::pair(i, j) < std::pair(failure->row, failure->column)) {
          failure = {i, j, entry.log10()};
        }
      }
    }
  });
  return failure;
}

}  // namespace dtk
