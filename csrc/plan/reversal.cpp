// The derivative by the logarithm of a weight is the dot product of what it multiplies with the
// gradient there. For an operand of one term, that of the product does as well, and is cheaper.
#include "plan/reversal.hpp"

#include <algorithm>
#include <utility>

namespace dtk::plan {
namespace {

constexpr size_t kTermsPerSum = 32;
// A longer operand is written to memory first, since up to three operations read it.
constexpr size_t kTermsPerOperand = 6;

bool is_marked(const Term& term) { return term.mark != kNone; }

}  // namespace

Reversal::Reversal(Plan& plan, Running running, Wanted wanted, const List<Measure>& marked_values)
    : plan_(plan),
      running_(running),
      marked_values_(marked_values),
      needs_(plan.arena, plan.ops.size(), false),
      last_links_(plan.arena, plan.ops.size(), kNone),
      links_(plan.arena, 4 * plan.ops.size()),
      chain_(plan.arena, kTermsPerSum) {
  if (!plan.marks.empty()) plan.derivatives.reserve(2 * plan.ops.size());
  for (const Measure& marked : marked_values) needs_[marked.op] = true;
  for (uint32_t id = 0; id < needs_.size(); ++id) {
    const Op& op = plan.ops[id];
    if (op.kind == Kind::kLoad) needs_[id] = op.table == kLabels ? wanted.labels : wanted.words;
    bool is_needed = false;
    for (const Sum& sum : {op.a, op.b}) {
      for (const Term& term : plan.terms_of(sum)) is_needed |= needs(term) || is_marked(term);
    }
    needs_[id] |= is_needed;
  }
}

void Reversal::start(Plan::TermRange terms, Term gradient) {
  if (running_ == Running::kInOrder) {
    for (const Term& term : terms) pass(term, gradient);
    return;
  }
  // Only sums over all nodes are wanted, so a weight's terms share one dot.
  for (const Term& term : terms) pass({term.weight, term.value}, gradient);
  if (plan_.marks.empty()) return;
  for (Weight weight : {Weight::kNode, Weight::kStop, Weight::kWord, Weight::kLone}) {
    terms_.clear();
    for (const Term& term : terms) {
      if (is_marked(term) && plan_.marks[term.mark].weight == weight) terms_.push_back(term);
    }
    if (terms_.empty()) continue;
    const uint32_t mark = terms_[0].mark;
    const Sum weighted = shortened(terms_, kTermsPerOperand);
    plan_.derivatives.push_back({plan_.dot(plan_.sum({gradient}), weighted), mark});
  }
}

[[gnu::flatten]] void Reversal::run() {
  size_t marks_left = marked_values_.size();
  for (uint32_t id = uint32_t(needs_.size()); id-- > 0;) {
    const bool has_mark = marks_left > 0 && marked_values_[marks_left - 1].op == id;
    const uint32_t mark = has_mark ? marked_values_[--marks_left].mark : kNone;
    if (last_links_[id] == kNone) continue;
    if (plan_.ops[id].kind != Kind::kLoad) {
      undo(id, mark);
    } else if (running_ == Running::kInOrder) {
      add_to_table(id, 0);
    }
  }
  if (running_ == Running::kInOrder) return;
  const uint32_t wave = plan_.last_wave() + 1;  // so that they are one launch
  for (uint32_t id = 0; id < needs_.size(); ++id) {
    if (plan_.ops[id].kind == Kind::kLoad && last_links_[id] != kNone) add_to_table(id, wave);
  }
}

inline bool Reversal::needs_as_operand(Sum operand) const {
  const auto terms = plan_.terms_of(operand);
  return std::any_of(terms.begin(), terms.end(), [&](const Term& term) {
    return needs(term) || (is_marked(term) && operand.count > 1);
  });
}

inline uint32_t Reversal::mark_of_only_term(Sum operand) const {
  return operand.count == 1 ? plan_.terms[operand.first].mark : kNone;
}

// `term` is in a sum that has this gradient.
inline void Reversal::pass(Term term, Term gradient) {
  if (needs(term)) {
    const uint32_t before = std::exchange(last_links_[term.value], uint32_t(links_.size()));
    links_.push_back({term.weight * gradient.weight, gradient.value, before});
  }
  if (is_marked(term)) {
    const Sum g = plan_.sum({gradient});
    plan_.derivatives.push_back({plan_.dot(g, plan_.sum({term})), term.mark});
  }
}

inline void Reversal::pass_to_each(Sum sum, Term gradient) {
  for (uint32_t i = 0; i < sum.count; ++i) pass(plan_.terms[sum.first + i], gradient);
}

// Its terms are in the order in which they were passed.
inline Sum Reversal::gradient_of(uint32_t value, size_t most_terms) {
  chain_.drop(chain_.size());
  for (uint32_t at = last_links_[value]; at != kNone; at = links_[at].before) chain_.push_back(at);
  const size_t count = chain_.size();
  const auto term_at = [&](size_t i) {
    const Link& link = links_[chain_[count - 1 - i]];
    return Term{link.weight, link.value};
  };
  if (count <= most_terms) return plan_.sum_of(count, term_at);
  terms_.resize(count);
  for (size_t i = 0; i < count; ++i) terms_[i] = term_at(i);
  return shortened(terms_, most_terms);
}

// One thread walks all the terms of a sum, so a long one is added up in rounds. It uses up `terms`.
[[gnu::noinline]] Sum Reversal::shortened(std::vector<Term>& terms, size_t most) {
  while (terms.size() > most) {
    size_t parts = 0;
    for (size_t first = 0; first < terms.size(); first += kTermsPerSum) {
      const size_t end = std::min(first + kTermsPerSum, terms.size());
      terms[parts++] = plan_.store(plan_.sum(terms.data() + first, terms.data() + end));
    }
    terms.resize(parts);
  }
  return plan_.sum(terms);
}

void Reversal::undo(uint32_t value, uint32_t own_mark) {
  const Op op = plan_.ops[value];
  const bool is_product = op.kind == Kind::kProduct;
  // A CPU would add up an operand again for each operation that reads it.
  const bool keeps_terms = is_product && running_ == Running::kInWaves;
  const Sum g = gradient_of(value, keeps_terms ? kTermsPerOperand : 1);
  if (g.count == 0) return;  // its weights rounded to zero

  uint32_t dot = kNone;
  const auto measure = [&](uint32_t mark) {
    if (mark == kNone) return;
    if (dot == kNone) dot = plan_.dot(g, plan_.sum({{1, value}}));
    plan_.derivatives.push_back({dot, mark});
  };
  measure(own_mark);
  if (!is_product) return pass_to_each(op.a, plan_.terms[g.first]);

  const auto pull = [&](Mode mode, Sum other, Sum operand) {
    measure(mark_of_only_term(operand));
    if (!needs_as_operand(operand)) return;
    const Term gradient = plan_.product(g, other, mode);
    if (operand.count > 1) return pass_to_each(operand, gradient);
    const Term only = plan_.terms[operand.first];
    pass({only.weight, only.value}, gradient);
  };
  pull(kPullLeft, op.b, op.a);
  pull(kPullRight, op.a, op.b);
}

void Reversal::add_to_table(uint32_t load, uint32_t wave) {
  Op op{Kind::kAddTo, gradient_of(load, kTermsPerSum)};
  op.table = plan_.ops[load].table == kLabels ? kOfLabels : kOfWords;
  op.row = plan_.ops[load].row;
  op.wave = wave;
  plan_.add(op);
}

}  // namespace dtk::plan
