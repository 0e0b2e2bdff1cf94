#include "sparse/lengths.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <optional>

#include "sparse/row_builder.hpp"

namespace dtk::sparse {
namespace {

// Two nodes are near if they are at most so far apart in preorder, and in their places as children.
constexpr uint32_t kNodesApart = 8192, kPlacesApart = 256;
constexpr double kCostOfANode = 200;

// A lower bound on a row's kernel with itself: no term is negative, and it sums only some. It pairs
// each root with itself, and below each pair it pairs the children that are near and have one
// label. The sums A and B are those of exact/partial_trees.hpp.
template <class Number>
class NearPairs {
 public:
  explicit NearPairs(const Weights& weights)
      : node_squared_(Number(weights.node) * weights.node),
        gap_(weights.gap),
        lone_(node_squared_ * gap_ * gap_) {}

  // At 0 nodes `apart`, a node counts only with itself, as it does in a rest.
  Number sum(const Row& row, uint32_t apart, WorkerContext& worker) {
    apart_ = apart;
    Number total = 0;
    for (uint32_t root = 0; root < row.nodes; root = row.end(root)) {
      for (open(row, root, root); !stack_.empty(); worker.tick(64)) {
        Pair& pair = stack_.back();
        if (advance(row, pair, total)) {
          open(row, pair.m, pair.n);
          continue;
        }
        const Number delta = lone_ + node_squared_ * pair.sum;
        total = total + delta;
        b_.resize(pair.b);
        stack_.pop_back();
        if (!stack_.empty()) add_cell(row, stack_.back(), delta);
      }
    }
    return total;
  }

 private:
  // Two nodes whose children are being paired: m is the first's child i, and n the second's child
  // j.
  struct Pair {
    uint32_t m, m_end, n, n_end, i = 0, j = 0;
    uint32_t first_n, first_j = 0;  // the first child that is near m
    size_t b;                       // where its B(i-1, ·) starts in b_
    Number sum = 0, along = 0, diagonal = 0;
  };

  void open(const Row& row, uint32_t first, uint32_t second) {
    stack_.push_back(
        {first + 1, row.end(first), second + 1, row.end(second), 0, 0, second + 1, 0, b_.size()});
    start_child(row, stack_.back());
  }

  void start_child(const Row& row, Pair& pair) {
    const uint32_t earlier_j = pair.first_j;
    while (pair.first_n < pair.n_end &&
           (pair.first_n + apart_ < pair.m || pair.first_j + kPlacesApart < pair.i)) {
      pair.first_n = row.end(pair.first_n);
      ++pair.first_j;
    }
    pair.n = pair.first_n;
    pair.j = pair.first_j;
    pair.along = pair.diagonal = 0;
    // B(i-1,j-1), if the last child reached it.
    if (pair.j > earlier_j && pair.b + pair.j <= b_.size()) pair.diagonal = b_[pair.b + pair.j - 1];
  }

  // Goes on to the next two children that need a pair of their own. False if there are none left.
  bool advance(const Row& row, Pair& pair, Number& total) {
    while (pair.m < pair.m_end && pair.first_n < pair.n_end) {
      if (pair.n == pair.n_end || pair.n > pair.m + apart_ || pair.j > pair.i + kPlacesApart) {
        pair.m = row.end(pair.m);
        ++pair.i;
        start_child(row, pair);
      } else if (row.labels[pair.m] != row.labels[pair.n]) {
        add_cell(row, pair, 0);
      } else if (row.is_leaf(pair.m) || row.is_leaf(pair.n)) {
        total = total + lone_;
        add_cell(row, pair, lone_);
      } else {
        return true;
      }
    }
    return false;
  }

  // `pair` is on top of the stack, so its part of b_ can grow. A new j has no cells above it.
  void add_cell(const Row& row, Pair& pair, Number delta) {
    if (b_.size() <= pair.b + pair.j) b_.resize(pair.b + pair.j + 1, pair.diagonal * gap_);
    Number& b = b_[pair.b + pair.j];
    const Number a = delta * (1 + pair.diagonal);
    pair.sum = pair.sum + a;
    pair.along = a + pair.along * gap_;
    pair.diagonal = b;
    b = pair.along + b * gap_;
    pair.n = row.end(pair.n);
    ++pair.j;
  }

  const Number node_squared_, gap_, lone_;
  uint32_t apart_ = 0;
  std::vector<Pair> stack_;
  std::vector<Number> b_;
};

class Judge {
 public:
  Judge(const Rules& rules, WorkerContext& worker)
      : in_doubles_(rules.weights),
        in_any_range_(rules.weights),
        listing_(Listing::of(rules)),
        builder_(1, Repeats::kSum, false),
        worker_(worker) {}

  std::optional<double> shortfall(const Forest& forest, size_t r) {
    const Row row = forest.row(r);
    if (row.nodes == 0) return std::nullopt;
    const ExtendedFloat least = least_length(row, kNodesApart);
    // The vector is at least as long as this, so most rows need not be listed.
    if ((least_length(row, 0) / least).value() >= kLeastNormRatio) return std::nullopt;
    listing_->list(forest, r, worker_);
    builder_.build(*listing_, HashedColumns{kMaxDim});
    const double ratio = (builder_.length() / least).value();
    return ratio < kLeastNormRatio ? std::optional(ratio) : std::nullopt;
  }

 private:
  ExtendedFloat least_length(const Row& row, uint32_t apart) {
    const double sum = in_doubles_.sum(row, apart, worker_);
    return sqrt(std::isnormal(sum) ? ExtendedFloat(sum) : in_any_range_.sum(row, apart, worker_));
  }

  NearPairs<double> in_doubles_;
  NearPairs<ExtendedFloat> in_any_range_;
  const std::unique_ptr<Listing> listing_;
  RowBuilder builder_;
  WorkerContext& worker_;
};

}  // namespace

std::vector<UnreliableRow> short_rows(const Forest& forest, const Rules& rules, const Job& job) {
  std::vector<UnreliableRow> found;
  std::mutex lock;
  const double cost = kCostOfANode * double(forest.labels.size());
  run_parallel(job, forest.rows(), cost, [&](WorkerContext& worker) {
    Judge judge(rules, worker);
    for (size_t r; worker.next(r);) {
      if (const auto ratio = judge.shortfall(forest, r)) {
        const std::lock_guard guard(lock);
        found.push_back({r, Flaw::kRepeatedParts, *ratio});
      }
    }
  });
  std::sort(found.begin(), found.end(), [](auto& a, auto& b) { return a.row < b.row; });
  return found;
}

}  // namespace dtk::sparse
