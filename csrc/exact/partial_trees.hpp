// For nodes m and n of one kind that match by σ, and for child i of m and child j of n,
//
//   A(i,j) = Δ(i,j) · (1 + B(i-1,j-1))                    the subsequences that end at i and j
//   B(i,j) = Σ gap^(i-i' + j-j') · A(i',j')               over i' ≤ i and j' ≤ j
//   Δ(m,n) = σ · node² · (gap² + Σ A(i,j))
//
// One row is walked as an encoder walks it. What stands for a node's vector is its Δ with each node
// of its kind in the other row. So a step is one flat loop, and O(log n) such lists are held at once.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "exact/matching.hpp"
#include "extended_float.hpp"
#include "parallel.hpp"
#include "recursion.hpp"

namespace dtk::exact {

// A row's nodes, in groups of one kind.
struct GroupedRow {
  struct Group {
    uint32_t kind = kNone, first_member = 0, members = 0, first_child = 0, children = 0;
  };
  struct Child {
    uint32_t kind;
    uint32_t place, parent_place;  // among the members of their groups
    float follows;                 // 0 for a first child, or else 1
  };
  Sample sample;
  std::vector<Group> groups;
  std::vector<uint32_t> members;  // nodes
  std::vector<Child> children;    // of each member in turn
};

class Grouper {
 public:
  explicit Grouper(const Weights&) {}

  GroupedRow index(const Sample& sample) {
    const Row& row = sample.row;
    GroupedRow grouped{sample, {}, std::vector<uint32_t>(row.nodes), {}};
    auto& [_, groups, members, children] = grouped;
    std::iota(members.begin(), members.end(), 0);
    std::sort(members.begin(), members.end(), [&](uint32_t m, uint32_t n) {
      return std::pair(sample.kind(m), m) < std::pair(sample.kind(n), n);
    });
    places_.resize(row.nodes);
    for (uint32_t i = 0; i < row.nodes; ++i) {
      const uint32_t kind = sample.kind(members[i]);
      if (groups.empty() || groups.back().kind != kind) groups.push_back({kind, i});
      places_[members[i]] = groups.back().members++;
    }
    children.reserve(row.nodes);
    for (GroupedRow::Group& group : groups) {
      group.first_child = uint32_t(children.size());
      for (uint32_t place = 0; place < group.members; ++place) {
        const uint32_t node = members[group.first_member + place];
        for (uint32_t child = node + 1; child < row.end(node); child = row.end(child)) {
          children.push_back({sample.kind(child), places_[child], place, float(child > node + 1)});
        }
      }
      group.children = uint32_t(children.size()) - group.first_child;
    }
    return grouped;
  }

 private:
  std::vector<uint32_t> places_;
};

// A binding for Recursion. Its nodes are those of `walked`, and the groups those of `held`.
template <class Number, class Similarity>
class SubsequenceSum {
  using Group = GroupedRow::Group;

 public:
  SubsequenceSum(const Weights& weights, Similarity& similarity, WorkerContext& worker)
      : similarity_(similarity),
        worker_(worker),
        gap_(weights.gap),
        gap_squared_(gap_ * gap_),
        node_squared_(Number(weights.node) * weights.node) {}

  Number operator()(const GroupedRow& held, const GroupedRow& walked) {
    if (held_ != &held) hold(held);
    walked_ = &walked.sample;
    sum_ = 0;
    const Row& row = walked_->row;
    for (uint32_t root = 0; root < row.nodes; root = row.end(root)) {
      if (const Right top = recursion_.run_tree(row, root); top.list) free_.push_back(top.list);
    }
    return sum_;
  }

  // `list` has Σ A for each member of the group, and then B for each of their children. It is null
  // until a child of this node may match.
  struct Left {
    const Group* group;
    Number* list;
  };
  // `list` has Δ for each member of the group. It is null if there are none.
  struct Right {
    uint32_t kind;
    Number* list;
  };

  Left head(Node node) { return {&group_of(walked_->kind(uint32_t(node.index))), nullptr}; }

  Right word(Node node) { return finish(head(node), node); }

  Left extend(Left left, Right right) {
    const Group& group = *left.group;
    if (right.list && group.children > 0) {
      if (!left.list) left.list = zeros(group.members + group.children);
      add_child(group, left.list, right);
    } else if (left.list) {
      Number* const b = left.list + group.members;
      for (uint32_t j = 0; j < group.children; ++j) b[j] = b[j] * gap_;
    }
    if (right.list) free_.push_back(right.list);
    worker_.tick(8 * size_t(group.children));
    return left;
  }

  Right close(Left left, Right right, Node node) { return finish(extend(left, right), node); }

 private:
  void add_child(const Group& group, Number* sums, Right right) const {
    const GroupedRow::Child* const children = held_->children.data() + group.first_child;
    Number* const b = sums + group.members;
    Number diagonal = 0, along = 0;  // B(i-1,j-1), and what this child adds to B(i,j-1)
    for (uint32_t j = 0; j < group.children; ++j) {
      const GroupedRow::Child child = children[j];
      const bool matches = child.kind == right.kind;  // as a factor, since it is hard to predict
      const Number delta = right.list[matches * child.place] * double(matches);
      const Number a = delta * (1 + diagonal * child.follows);
      sums[child.parent_place] = sums[child.parent_place] + a;
      along = a + along * (gap_ * child.follows);
      diagonal = b[j];
      b[j] = along + diagonal * gap_;
    }
  }

  Right finish(Left left, Node node) {
    const Group& group = *left.group;
    if (group.members == 0) return {kNone, nullptr};
    Number* const list = left.list ? left.list : take();
    const uint32_t* const members = held_->members.data() + group.first_member;
    Number sum = 0;
    for (uint32_t i = 0; i < group.members; ++i) {
      const double sigma = similarity_(held_->sample, members[i], *walked_, uint32_t(node.index));
      list[i] = node_squared_ * (left.list ? gap_squared_ + list[i] : gap_squared_) * sigma;
      sum = sum + list[i];
    }
    sum_ = sum_ + sum;
    worker_.tick((Similarity::kIsAlwaysOne ? 4 : 256) * size_t(group.members));
    return {group.kind, list};
  }

  void hold(const GroupedRow& held) {
    if (held_) {
      for (const Group& group : held_->groups) groups_[group.kind] = &kEmpty;
    }
    held_ = &held;
    size_t longest = 0;
    for (const Group& group : held.groups) {
      if (group.kind >= groups_.size()) groups_.resize(group.kind + 1, &kEmpty);
      groups_[group.kind] = &group;
      longest = std::max<size_t>(longest, group.members + group.children);
    }
    if (longest <= list_size_) return;
    list_size_ = longest;
    lists_.clear();
    free_.clear();
  }

  const Group& group_of(uint32_t kind) const {
    return kind < groups_.size() ? *groups_[kind] : kEmpty;
  }

  Number* take() {
    if (free_.empty()) return lists_.emplace_back(list_size_).data();
    Number* const list = free_.back();
    free_.pop_back();
    return list;
  }
  Number* zeros(size_t count) {
    Number* const list = take();
    std::fill_n(list, count, Number(0));
    return list;
  }

  static constexpr Group kEmpty{};

  Similarity& similarity_;
  WorkerContext& worker_;
  const Number gap_, gap_squared_, node_squared_;
  Recursion<SubsequenceSum> recursion_{*this};

  const GroupedRow* held_ = nullptr;
  std::vector<const Group*> groups_;  // of the held row, by kind
  const Sample* walked_ = nullptr;
  Number sum_ = 0;

  std::vector<std::vector<Number>> lists_;
  std::vector<Number*> free_;
  size_t list_size_ = 0;
};

template <class Similarity>
class PartialTrees {
 public:
  using Index = GroupedRow;
  using Indexer = Grouper;

  PartialTrees(const Weights& weights, const WordVectors& words, WorkerContext& worker)
      : similarity_(words),
        in_doubles_(weights, similarity_, worker),
        in_extended_floats_(weights, similarity_, worker),
        worker_(worker),
        // Each Δ has the square of this as a term, and what is far smaller makes no difference.
        may_underflow_(weights.node * weights.gap < 1e-140) {}

  // It is fastest if `a` seldom changes.
  ExtendedFloat operator()(const Index& a, const Index& b) {
    worker_.tick(16 + 16 * size_t(b.sample.row.nodes));
    if (!may_underflow_) {
      if (const double sum = in_doubles_(a, b); std::isfinite(sum)) return sum;
    }
    return in_extended_floats_(a, b);
  }

 private:
  Similarity similarity_;
  SubsequenceSum<double, Similarity> in_doubles_;
  SubsequenceSum<ExtendedFloat, Similarity> in_extended_floats_;
  WorkerContext& worker_;
  const bool may_underflow_;
};

}  // namespace dtk::exact
