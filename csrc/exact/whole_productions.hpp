// For inner nodes m and n with the same production (their kind and their children's kinds),
//
//   Δ(m,n) = σ(m,n) · node² · Π (σ(c,c')·w(c)·w(c') + Δ(c,c')),   w = word or stop,
//
// and for all others Δ = 0. So nodes are sorted by production and only equal ones are paired.
// Δ(c,c') is of use to one pair alone, that of the two parents, so each pair is computed once with
// no table.
#pragma once

#include <algorithm>
#include <cmath>
#include <string_view>
#include <vector>

#include "exact/matching.hpp"
#include "extended_float.hpp"
#include "parallel.hpp"
#include "recursion.hpp"

namespace dtk::exact {

// An inner node under the id by which it is matched.
struct Entry {
  uint32_t id, node;
  bool operator<(const Entry& other) const {
    return id != other.id ? id < other.id : node < other.node;
  }
};

struct IndexedRow : Sample {
  struct Node {
    uint32_t production = kNone;  // kNone for a word
    uint32_t parent_production = kNone, position = 0;
  };
  std::vector<Node> nodes;
  std::vector<Entry> by_production, by_kind;
};

// Gives equal productions equal ids across forests.
class ProductionIndexer {
 public:
  explicit ProductionIndexer(const Weights& weights) : by_kind_too_(weights.lone != 0) {}

  IndexedRow index(const Sample& sample) {
    const Row& row = sample.row;
    IndexedRow indexed{sample, std::vector<IndexedRow::Node>(row.nodes), {}, {}};
    for (uint32_t node = 0; node < row.nodes; ++node) {
      if (row.is_leaf(node)) continue;
      rule_.assign(1, sample.kind(node));
      for (uint32_t child = node + 1; child < row.end(node); child = row.end(child)) {
        indexed.nodes[child].position = uint32_t(rule_.size());
        rule_.push_back(sample.kind(child));
      }
      const uint32_t production = productions_.intern(
          {reinterpret_cast<const char*>(rule_.data()), rule_.size() * sizeof(uint32_t)});
      indexed.nodes[node].production = production;
      for (uint32_t child = node + 1; child < row.end(node); child = row.end(child)) {
        indexed.nodes[child].parent_production = production;
      }
      indexed.by_production.push_back({production, node});
      if (by_kind_too_) indexed.by_kind.push_back({rule_[0], node});
    }
    std::sort(indexed.by_production.begin(), indexed.by_production.end());
    std::sort(indexed.by_kind.begin(), indexed.by_kind.end());
    return indexed;
  }

 private:
  const bool by_kind_too_;
  Vocabulary productions_;
  std::vector<uint32_t> rule_;
};

// Finds the ids that another list shares with one that seldom changes. Looking each up is faster
// than merging the two, whose branches cannot be predicted.
class Matcher {
 public:
  // Calls visit(a_first, a_last, b_first, b_last) for each id that both lists hold, in order.
  template <class Visit>
  void for_each_match(const std::vector<Entry>& a, const std::vector<Entry>& b, Visit visit) {
    if (a.empty()) return;
    if (held_ != &a) hold(a);
    for (auto j = b.begin(); j != b.end() && j->id <= a.back().id;) {
      const auto b_first = j++;
      if (places_[b_first->id] == kNone) continue;
      const auto a_first = a.begin() + places_[b_first->id];
      auto i = a_first;
      while (i != a.end() && i->id == b_first->id) ++i;
      while (j != b.end() && j->id == b_first->id) ++j;
      visit(a_first, i, b_first, j);
    }
  }

 private:
  void hold(const std::vector<Entry>& a) {
    if (held_) {
      for (const Entry& entry : *held_) places_[entry.id] = kNone;
    }
    held_ = &a;
    if (a.back().id >= places_.size()) places_.resize(a.back().id + 1, kNone);
    for (uint32_t place = uint32_t(a.size()); place-- > 0;) places_[a[place].id] = place;
  }

  const std::vector<Entry>* held_ = nullptr;
  std::vector<uint32_t> places_;  // by id: its first entry in the held list
};

template <class Number, class Similarity>
class PairSum {
 public:
  PairSum(const Weights& weights, Similarity& similarity, WorkerContext& worker)
      : weights_(weights), similarity_(similarity), worker_(worker) {}

  Number operator()(const IndexedRow& a, const IndexedRow& b) {
    Number sum = 0;
    const auto add_productions = [&](auto i, auto i_end, auto j0, auto j_end) {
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
    };
    const auto add_lone_labels = [&](auto i, auto i_end, auto j0, auto j_end) {
      double matches = double(i_end - i) * double(j_end - j0);
      if (i->id == kHasVector) {
        for (matches = 0; i != i_end; ++i) {
          worker_.tick(256 * size_t(j_end - j0));
          for (auto j = j0; j != j_end; ++j) matches += similarity_(a, i->node, b, j->node);
        }
      }
      sum = sum + Number(weights_.lone) * weights_.lone * matches;
    };
    productions_.for_each_match(a.by_production, b.by_production, add_productions);
    kinds_.for_each_match(a.by_kind, b.by_kind, add_lone_labels);
    return sum * weights_.scale * weights_.scale;
  }

 private:
  struct Frame {
    uint32_t m, n, child_a, child_b, end_a;
    Number product;  // with no σ of this pair
  };

  // Δ(m,n), plus Δ of every pair that it depends on.
  Number from_pair(const IndexedRow& a, uint32_t m, const IndexedRow& b, uint32_t n) {
    const Number node2 = Number(weights_.node) * weights_.node;
    const Number stop2 = Number(weights_.stop) * weights_.stop;
    Number sum = 0;
    for (Frame top{m, n, m + 1, n + 1, a.row.end(m), node2};;) {
      if (top.child_a == top.end_a) {
        const double sigma = similarity_(a, top.m, b, top.n);
        const Number unsmoothed = top.product;
        sum = sum + unsmoothed * sigma;
        if (stack_.empty()) return sum;
        top = stack_.back();
        stack_.pop_back();
        top.product = top.product * (stop2 + unsmoothed) * sigma;
        continue;
      }
      worker_.tick(Similarity::kIsAlwaysOne ? 16 : 256);
      const uint32_t c = top.child_a, d = top.child_b;
      top.child_a = a.row.end(c);
      top.child_b = b.row.end(d);
      if (!a.row.is_leaf(c) && a.nodes[c].production == b.nodes[d].production) {
        stack_.push_back(top);
        top = {c, d, c + 1, d + 1, a.row.end(c), node2};
      } else {
        top.product =
            top.product * leaf_weight(a.row, c) * leaf_weight(b.row, d) * similarity_(a, c, b, d);
      }
    }
  }

  double leaf_weight(const Row& row, uint32_t node) const {
    return row.is_leaf(node) ? weights_.word : weights_.stop;
  }

  const Weights& weights_;
  Similarity& similarity_;
  WorkerContext& worker_;
  Matcher productions_, kinds_;
  std::vector<Frame> stack_;
};

// Uses plain doubles where the trees are too small for any product to leave their range.
template <class Similarity>
class WholeProductions {
 public:
  using Index = IndexedRow;
  using Indexer = ProductionIndexer;

  WholeProductions(const Weights& weights, const WordVectors& words, WorkerContext& worker)
      : similarity_(words),
        in_doubles_(weights, similarity_, worker),
        in_extended_floats_(weights, similarity_, worker),
        worker_(worker),
        // A matched node multiplies Δ by at least node² and by at most 2.
        most_nodes_for_doubles_(900 / std::max(1.0, -2 * std::log2(weights.node)) - 1) {}

  // It is fastest if `a` seldom changes.
  ExtendedFloat operator()(const Index& a, const Index& b) {
    worker_.tick(16 + 2 * size_t(a.row.nodes + b.row.nodes));
    return std::min(a.row.nodes, b.row.nodes) < most_nodes_for_doubles_
               ? ExtendedFloat(in_doubles_(a, b))
               : in_extended_floats_(a, b);
  }

 private:
  Similarity similarity_;
  PairSum<double, Similarity> in_doubles_;
  PairSum<ExtendedFloat, Similarity> in_extended_floats_;
  WorkerContext& worker_;
  double most_nodes_for_doubles_;
};

}  // namespace dtk::exact
