#include "reliability.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <optional>

#include "extended_float.hpp"

namespace dtk {
namespace {

constexpr double kMostConstantShare = 0.25;
// No row is blamed for an error below this many times 1/√dim, which is the usual one.
constexpr double kNoiseMultiple = 6;
constexpr double kCostOfANode = 20;

// The sum of the squared weights of a row's fragments, each place where one occurs counted by
// itself. A fragment that occurs twice adds more, so this is a lower bound on the squared norm.
// It follows the recursion, with each vector replaced by the squared norm that it should have.
template <class Number>
class OwnWeight {
 public:
  explicit OwnWeight(const Weights& weights)
      : is_partial_(weights.is_partial()),
        node_(squared(weights.node)),
        stop_(squared(weights.stop)),
        word_(squared(weights.word)),
        lone_(squared(weights.lone)),
        scale_(squared(weights.scale)),
        gap_(squared(weights.gap)) {}

  Number of(const Row& row) {
    if (by_node_.size() <= row.nodes) by_node_.resize(row.nodes + 1);
    return scale_ * (is_partial_ ? of_partial_trees(row) : of_whole_productions(row));
  }

 private:
  static Number squared(double weight) { return Number(weight) * weight; }

  // A loop over each node's children would mispredict. So after[n] is the product of up(m) for m =
  // n, the node after m's subtree, and so on to the row's end. The children's product is a ratio of
  // two.
  Number of_whole_productions(const Row& row) {
    std::vector<Number>& after = by_node_;
    const Number of_rest[] = {0, stop_}, of_next[] = {word_, node_}, counts[] = {0, 1};
    Number total = 0, next = after[row.nodes] = 1;
    for (uint32_t node = row.nodes; node-- > 0;) {
      const bool is_inner = !row.is_leaf(node);
      const Number rest = after[row.end(node)], expanded = of_next[is_inner] * next;
      total = total + counts[is_inner] * (expanded / rest + lone_);
      next = after[node] = of_rest[is_inner] * rest + expanded;
    }
    return total;
  }

  Number of_partial_trees(const Row& row) {
    std::vector<Number>& up = by_node_;
    Number total = 0;
    for (uint32_t node = row.nodes; node-- > 0;) {
      Number all = stop_, b = 0;
      for (uint32_t child = node + 1; child < row.end(node); child = row.end(child)) {
        const Number a = (b + 1) * up[child];
        b = a + gap_ * b;
        all = all + a;
      }
      up[node] = node_ * all;
      total = total + up[node];
    }
    return total;
  }

  bool is_partial_;
  Number node_, stop_, word_, lone_, scale_, gap_;
  std::vector<Number> by_node_;
};

// The most that an inner node adds to its row's own weight, or infinity. If node² + stop² and word²
// are at most 1, then so is every up(n), and with it the product over a node's children.
double most_for_a_node(const Weights& weights) {
  const auto [node, stop, word, lone, scale, gap] = weights;
  if (weights.is_partial() || node * node + stop * stop > 1 || word > 1) return INFINITY;
  return (scale * node) * (scale * node) + (scale * lone) * (scale * lone);
}

class Judge {
 public:
  explicit Judge(const Settings& settings)
      : noise_(kNoiseMultiple / std::sqrt(double(settings.dim))),
        has_constant_direction_(settings.method == Method::kConvolution && settings.seed == 0),
        most_share_(std::max(kMostConstantShare, noise_)),
        least_log10_ratio_(noise_ < 1 ? std::log10(std::min(kLeastNormRatio, 1 - noise_))
                                      : -INFINITY),
        most_for_a_node_(most_for_a_node(settings.weights)),
        in_doubles_(settings.weights),
        in_any_range_(settings.weights) {}

  std::optional<UnreliableRow> operator()(const Forest& forest, size_t r, RowMeasure measure) {
    if (has_constant_direction_ && measure.constant_share > most_share_) {
      return UnreliableRow{r, Flaw::kConstantDirection, measure.constant_share};
    }
    if (is_surely_long_enough(forest.row(r), measure)) return std::nullopt;
    // A row with no fragments gives NaN here.
    const double log10_ratio = measure.log10_norm - log10_own_weight(forest.row(r)) / 2;
    if (log10_ratio < least_log10_ratio_) {
      return UnreliableRow{r, Flaw::kCollapsedNorm, std::pow(10, log10_ratio)};
    }
    return std::nullopt;
  }

 private:
  // It spares most rows the recursion.
  bool is_surely_long_enough(const Row& row, RowMeasure measure) const {
    if (!std::isnormal(most_for_a_node_)) return false;
    uint32_t inner = 0;
    for (uint32_t node = 0; node < row.nodes; ++node) inner += !row.is_leaf(node);
    return measure.log10_norm - std::log10(inner * most_for_a_node_) / 2 > least_log10_ratio_;
  }

  double log10_own_weight(const Row& row) {
    const double weight = in_doubles_.of(row);
    return std::isnormal(weight) ? std::log10(weight) : in_any_range_.of(row).log10();
  }

  double noise_;
  bool has_constant_direction_;
  double most_share_, least_log10_ratio_, most_for_a_node_;
  OwnWeight<double> in_doubles_;
  OwnWeight<ExtendedFloat> in_any_range_;
};

}  // namespace

std::vector<UnreliableRow> unreliable_rows(const Forest& forest, const Settings& settings,
                                           const RowMeasure* measures, const Job& job) {
  std::mutex lock;
  std::vector<UnreliableRow> found;
  const double cost = kCostOfANode * double(forest.labels.size());
  run_parallel(job, forest.rows(), cost, [&](WorkerContext& worker) {
    Judge judge(settings);
    for (size_t r; worker.next(r); worker.tick(forest.row(r).nodes)) {
      if (const auto verdict = judge(forest, r, measures[r])) {
        const std::lock_guard guard(lock);
        found.push_back(*verdict);
      }
    }
  });
  std::sort(found.begin(), found.end(), [](auto& a, auto& b) { return a.row < b.row; });
  return found;
}

}  // namespace dtk
