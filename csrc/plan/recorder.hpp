// What a kernel is stated in: the nodes' vectors, the plan's sums and products, and each row's D.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "flat_map.hpp"
#include "plan/planner.hpp"

namespace dtk::plan {

class Recorder {
 public:
  // `scale` multiplies each row's total. At 0 there are no totals.
  Recorder(const Task& task, Plan& plan, size_t nodes, double scale, bool marks_weights)
      : plan(plan),
        weights(task.weights),
        task_(task),
        scale_(scale),
        marks_weights_(marks_weights),
        vectors_(nodes / 4),
        marked_values_(plan.arena, marks_weights ? nodes : 0),
        summands_(plan.arena, nodes) {}

  Plan& plan;
  const Weights& weights;

  // x(n), supplied or hashed. Nodes with the same vector get the same term.
  Term x(Node node) {
    const Source source = source_of(node);
    return {1, vectors_.get(source.id(), [&] {
              return source.table == kHashed ? plan.hashed(task_.keys[source.row]).value
                                             : plan.load(source.table, source.row).value;
            })};
  }
  // A number that only nodes with the same vector share.
  uint64_t id_of(Node node) const { return source_of(node).id(); }

  // x ⊗ x("separator")
  Term head(Term x) {
    return {1, heads_.get(x.value, [&] { return plan.product(plan.sum({x}), separator_).value; })};
  }

  // Gradients and heat need to know where the weights are used. This says that `weight` is a factor
  // of the term, on account of `node`.
  Term marked(Term term, Weight weight, Node node) {
    if (marks_weights_) term.mark = add_mark(weight, node);
    return term;
  }
  // The same for every use of the newest value. It costs less than marking each.
  void mark_every_use(Term value, Weight weight, Node node) {
    if (marks_weights_) marked_values_.push_back({value.value, add_mark(weight, node)});
  }

  // D += term
  void add_to_total(Term term) {
    if (term.weight == 0) return;
    summands_.push_back(term);
    if (sums_in_order_ && summands_.size() - summed_ == kSummandsAtOnce) sum_so_far();
  }

  // The rest is for the planner.

  void add_again(size_t summand) { summands_.push_back(summands_[summand]); }

  void end_row() {
    if (sums_in_order_) {
      sum_so_far();
      totals_.push_back(plan.sum({std::exchange(total_, {})}));
    }
    row_starts_.push_back(summands_.size());
  }
  void end_rows() {
    if (scale_ == 0 || task_.running != Running::kInWaves) return;
    const uint32_t final_wave = plan.last_wave() + 1;
    for (size_t row = 0; row + 1 < row_starts_.size(); ++row) {
      totals_.push_back(plan.sum({sum_by_waves(summands_of(row), final_wave)}));
    }
  }

  // Rows count from the first that was recorded.
  Sum total_of(size_t row) const { return totals_[row]; }
  Plan::TermRange summands_of(size_t row) const {
    return {summands_.begin() + row_starts_[row], summands_.begin() + row_starts_[row + 1]};
  }
  const List<Term>& summands() const { return summands_; }
  // In the order of the values.
  const List<Measure>& marked_values() const { return marked_values_; }

 private:
  // D is added up on the way, so that a large tree needs few slots: after this many terms, or
  // waves.
  static constexpr size_t kSummandsAtOnce = 16;
  static constexpr uint32_t kWavesPerSum = 16;
  static constexpr Table kHashed = kTables;

  struct Source {
    Table table;
    size_t row;  // or a hashed label's id
    uint64_t id() const { return uint64_t(table) << 60 | row; }
  };

  Source source_of(Node node) const {
    if (task_.word_rows && task_.word_rows[node.index] != kNoRow) {
      return {kWords, size_t(task_.word_rows[node.index])};
    }
    if (task_.label_rows && task_.label_rows[node.label] != kNoRow) {
      return {kLabels, size_t(task_.label_rows[node.label])};
    }
    return {kHashed, node.label};
  }

  uint32_t add_mark(Weight weight, Node node) {
    if (task_.running == Running::kInWaves) {  // one mark a weight stands for all nodes
      for (uint32_t mark = 0; mark < plan.marks.size(); ++mark) {
        if (plan.marks[mark].weight == weight) return mark;
      }
    }
    plan.marks.push_back({weight, node.index});
    return uint32_t(plan.marks.size() - 1);
  }

  void sum_so_far() {
    const size_t first = std::exchange(summed_, summands_.size());
    total_ = plan.store(plan.sum_of(1 + summed_ - first, [&](size_t i) {
      return i == 0 ? total_ : scale_ * summands_[first + i - 1];
    }));
  }

  // One sum for each stretch of waves. A wave depends on the shape of a subtree alone, and so does
  // this order.
  Term sum_by_waves(Plan::TermRange summands, uint32_t final_wave) {
    const auto stretch_of = [&](const Term& term) { return plan.wave_of(term) / kWavesPerSum; };
    uint32_t last_stretch = 0;
    for (const Term& term : summands) last_stretch = std::max(last_stretch, stretch_of(term));
    Term total{};
    const auto add_stretch = [&](uint32_t stretch, const Term* terms, size_t count) {
      Op op{Kind::kSum, plan.sum_of(count + 1, [&](size_t i) {
              return i < count ? scale_ * terms[i] : total;
            })};
      op.wave = std::min((stretch + 1) * kWavesPerSum, final_wave);
      total = {1, plan.add(op)};
    };
    if (last_stretch == 0) {
      add_stretch(0, summands.first, size_t(summands.last - summands.first));
      return total;
    }
    if (last_stretch >= stretches_.size()) stretches_.resize(last_stretch + 1);
    for (const Term& term : summands) stretches_[stretch_of(term)].push_back(term);
    for (uint32_t stretch = 0; stretch <= last_stretch; ++stretch) {
      std::vector<Term>& terms = stretches_[stretch];
      if (stretch == 0 || !terms.empty()) add_stretch(stretch, terms.data(), terms.size());
      terms.clear();
    }
    return total;
  }

  const Task& task_;
  const double scale_;
  const bool marks_weights_;
  const bool sums_in_order_ = scale_ != 0 && task_.running == Running::kInOrder;
  const Sum separator_ = plan.sum({plan.hashed(separator_key(task_.settings))});
  FlatMap<uint32_t> vectors_, heads_;
  List<Measure> marked_values_;

  List<Term> summands_;  // of all rows, one after the other
  std::vector<size_t> row_starts_{0};
  std::vector<Sum> totals_;
  Term total_{};  // of this row's summands before `summed_`; it starts with no weight
  size_t summed_ = 0;
  std::vector<std::vector<Term>> stretches_;  // empty between rows
};

}  // namespace dtk::plan
