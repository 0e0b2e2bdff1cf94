// Records a kernel's steps for a GPU, leaving out each that has the same inputs as an earlier one.
#pragma once

#include "plan/recorder.hpp"

namespace dtk::plan {

template <class Kernel>
class Sharing {
 public:
  Sharing(Recorder& recorder, size_t nodes)
      : recorder_(recorder),
        kernel_(recorder),
        heads_(std::min<size_t>(nodes, 512)),
        words_(nodes / 4),
        later_uses_(nodes / 4),
        steps_(recorder.plan.arena, nodes),
        lefts_(recorder.plan.arena, nodes / 2),
        rights_(recorder.plan.arena, nodes),
        folds_(recorder.plan.arena, 64) {}

  // Waves decide when a step runs, so this needs none of Recursion's care for the order, and goes
  // from left to right.
  [[gnu::flatten]] void run(const Forest& forest, size_t r) {
    const Row row = forest.row(r);
    const size_t first_node = forest.starts[r];
    const auto node_at = [&](uint32_t n) { return Node{first_node + n, row.labels[n]}; };
    for (uint32_t n = 0; n < row.nodes; ++n) {
      if (!row.is_leaf(n)) {
        folds_.push_back({head(node_at(n)), n, row.end(n)});
        continue;
      }
      if (folds_.empty() && !Kernel::kCountsLeaves) continue;
      StepId up = word(node_at(n));
      for (; !folds_.empty() && folds_.back().end == n + 1; folds_.drop(1)) {
        up = close(folds_.back().prefix, up, node_at(folds_.back().node));
      }
      if (!folds_.empty()) folds_.back().prefix = extend(folds_.back().prefix, up);
    }
  }

 private:
  using StepId = uint32_t;  // a place in steps_

  struct Step {
    uint32_t result;                      // a place in lefts_ or rights_
    uint32_t first_summand, end_summand;  // what it added to D
    // The first step that combined it with an older one, and which that was. See combine().
    StepId first_use = kNone;
    uint32_t first_partner = kNone;
  };
  // A node that has children to come.
  struct Fold {
    StepId prefix;
    uint32_t node, end;
  };

  StepId head(Node node) {
    return once(heads_, recorder_.id_of(node), lefts_, [&] { return kernel_.head(node); });
  }
  StepId word(Node node) {
    return once(words_, recorder_.id_of(node), rights_, [&] { return kernel_.word(node); });
  }
  StepId extend(StepId left, StepId right) {
    return combine(left, right, false, lefts_, [&] {
      return kernel_.extend(lefts_[steps_[left].result], rights_[steps_[right].result]);
    });
  }
  StepId close(StepId left, StepId right, Node node) {
    return combine(left, right, true, rights_, [&] {
      return kernel_.close(lefts_[steps_[left].result], rights_[steps_[right].result], node);
    });
  }

  template <class Result, class Record>
  StepId once(FlatMap<StepId>& known, uint64_t key, List<Result>& results, Record record) {
    const StepId next = StepId(steps_.size());
    const StepId step = known.get(key, [&] { return next; });
    return step == next ? add(results, record) : repeat<Result>(step);
  }

  // Most subtrees occur once, and most words under one tag. So the newer of the two inputs
  // remembers its first use, and only the others need a look-up.
  template <class Result, class Record>
  StepId combine(StepId left, StepId right, bool closes, List<Result>& results, Record record) {
    const StepId next = StepId(steps_.size()), newer = std::max(left, right);
    const uint32_t partner = 2 * std::min(left, right) + closes;
    Step& input = steps_[newer];
    StepId step = input.first_use;
    if (step == kNone) {
      input.first_partner = partner;
      input.first_use = step = next;
    } else if (input.first_partner != partner) {
      step = later_uses_.get(uint64_t(newer) << 32 | partner, [&] { return next; });
    }
    return step == next ? add(results, record) : repeat<Result>(step);
  }

  template <class Result, class Record>
  StepId add(List<Result>& results, Record record) {
    const uint32_t first_summand = uint32_t(recorder_.summands().size());
    const uint32_t result = uint32_t(results.size());
    results.push_back(record());
    steps_.push_back({result, first_summand, uint32_t(recorder_.summands().size())});
    return StepId(steps_.size() - 1);
  }

  // Only a step that finishes a node adds to D.
  template <class Result>
  StepId repeat(StepId step) {
    if constexpr (std::is_same_v<Result, typename Kernel::Right>) {
      const uint32_t end = steps_[step].end_summand;
      for (uint32_t i = steps_[step].first_summand; i < end; ++i) recorder_.add_again(i);
    }
    return step;
  }

  Recorder& recorder_;
  Kernel kernel_;
  FlatMap<StepId> heads_, words_, later_uses_;
  List<Step> steps_;
  List<typename Kernel::Left> lefts_;
  List<typename Kernel::Right> rights_;
  List<Fold> folds_;
};

}  // namespace dtk::plan
