#include "cuda/planner.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "differentiable.hpp"

namespace dtk::cuda {
namespace {

enum WeightBit : uint8_t { kNodeBit = 1, kStopBit = 2, kWordBit = 4, kLoneBit = 8 };

// A tree's s(n) are added up after this many waves, so that a deep tree needs few slots.
constexpr uint32_t kWavesPerSum = 16;
constexpr size_t kTermsPerSum = 32;
// A longer operand is written to memory first, since up to three operations read it.
constexpr size_t kTermsPerOperand = 6;

Sum just(Plan& plan, uint32_t value) { return plan.sum({{1, value}}); }

uint32_t load(Plan& plan, Table table, size_t row) {
  Op op{Kind::kLoad};
  op.table = table;
  op.row = row;
  return plan.add(op);
}

// One thread walks all the terms of a sum, so a long one is added up in rounds.
Sum short_sum(Plan& plan, std::vector<Term> terms, size_t most) {
  while (terms.size() > most) {
    std::vector<Term> parts;
    for (size_t first = 0; first < terms.size(); first += kTermsPerSum) {
      const Term *begin = terms.data() + first,
                 *end = begin + std::min(kTermsPerSum, terms.size() - first);
      parts.push_back({1, plan.add({Kind::kSum, plan.sum({begin, end})})});
    }
    terms = std::move(parts);
  }
  return plan.sum(terms);
}

Term times(double weight, Term term) {
  term.weight *= weight;
  return term;
}

// A binding for Recursion that records each distinct product once.
class Recorder {
 public:
  struct Operand {
    Sum sum;
    bool is_word = false;
  };
  struct Left {
    Operand operand;
    Term x;
  };
  using Right = Operand;
  struct Product {
    uint32_t op;
    uint8_t weight_bits;
    Sum result;  // as an operand: up(n) if it closes a fold
  };
  // The terms of one row's D, before `scale`.
  struct Total {
    std::vector<Term> of_s, of_x;
  };

  Recorder(const Task& task, Plan& plan) : task_(task), weights_(task.weights), plan_(plan) {}

  Total run(size_t r) {
    recursion_.run(task_.forest, r);
    return std::exchange(total_, {});
  }

  // In the order that they were added to the plan.
  const std::vector<Product>& products() const { return products_; }

  Left head(Node node) {
    Left& head = heads_[node.label];
    if (head.operand.sum.count == 0) {
      head.x = label_term(node.label);
      head.operand = {multiply({plan_.sum({head.x})}, {separator_}, nullptr).result};
    }
    return head;
  }

  Right word(Node node) {
    const int64_t row = task_.word_rows ? task_.word_rows[node.index] : kNoRow;
    Sum& up = row == kNoRow ? words_[node.label] : supplied_words_[row];
    if (up.count == 0) {
      const Term x =
          row == kNoRow ? label_term(node.label) : Term{1, load(plan_, kWords, size_t(row))};
      up = plan_.sum({times(weights_.word, x)});
    }
    return {up, true};
  }

  Left extend(Left left, Right right) {
    return {{multiply(left.operand, right, nullptr).result}, left.x};
  }

  Right close(Left left, Right right, Node) {
    const Product product = multiply(left.operand, right, &left.x);
    total_.of_s.push_back({weights_.node, product.op});
    if (weights_.lone > 0) total_.of_x.push_back(times(weights_.lone, left.x));
    return {product.result};
  }

 private:
  Term label_term(uint32_t label) {
    const int64_t row = task_.label_rows ? task_.label_rows[label] : kNoRow;
    if (row == kNoRow) return {1, kNone, task_.keys[label]};
    const auto [found, is_new] = loaded_labels_.try_emplace(row);
    if (is_new) found->second = load(plan_, kLabels, size_t(row));
    return {1, found->second};
  }

  // Every operand has terms of its own, so where they start names it.
  Product multiply(Operand left, Operand right, const Term* closed) {
    const uint64_t key = uint64_t(left.sum.first) << 32 | right.sum.first;
    const auto [found, is_new] = known_[bool(closed)].try_emplace(key, products_.size());
    if (is_new) {
      const uint32_t op = plan_.add({Kind::kProduct, left.sum, right.sum});
      const uint8_t bits = (closed ? kNodeBit : 0) | (right.is_word ? kWordBit : 0);
      const Sum result = closed ? plan_.sum({{weights_.node, op}, times(weights_.stop, *closed)})
                                : just(plan_, op);
      products_.push_back({op, bits, result});
    }
    return products_[found->second];
  }

  const Task& task_;
  const Weights& weights_;
  Plan& plan_;
  Sum separator_ = plan_.sum({{1, kNone, separator_key(task_.settings)}});
  Recursion<Recorder> recursion_{*this};
  Total total_;
  std::unordered_map<uint32_t, Left> heads_;
  std::unordered_map<uint32_t, Sum> words_;
  std::unordered_map<int64_t, Sum> supplied_words_;
  std::unordered_map<int64_t, uint32_t> loaded_labels_;
  std::unordered_map<uint64_t, size_t> known_[2];  // by whether they close a fold
  std::vector<Product> products_;
};

// Adds up `scale` times D. A wave depends on the shape of a subtree alone, and so does this order.
uint32_t add_total(Plan& plan, const Recorder::Total& total, double scale, uint32_t final_wave) {
  std::map<uint32_t, std::vector<Term>> stretches{{0, {}}};
  for (const Term& x : total.of_x) stretches[0].push_back(times(scale, x));
  for (const Term& s : total.of_s) {
    stretches[plan.ops[s.value].wave / kWavesPerSum].push_back(times(scale, s));
  }
  uint32_t sum = kNone;
  for (auto& [stretch, terms] : stretches) {
    if (sum != kNone) terms.push_back({1, sum});
    Op op{Kind::kSum, plan.sum(terms)};
    op.wave = std::min((stretch + 1) * kWavesPerSum, final_wave);
    sum = plan.add(op);
  }
  return sum;
}

uint32_t add_dot(Plan& plan, Sum a, Sum b, uint32_t wave, uint8_t weight_bits = 0) {
  Op op{Kind::kDot, a, b};
  op.wave = wave;
  op.weight_bits = weight_bits;
  return plan.add(op);
}

// Each row's terms, and then its sum if `scale` is not zero.
struct Recording {
  Recording(const Task& task, Plan& plan, size_t first, size_t last, double scale)
      : recorder(task, plan) {
    for (size_t r = first; r < last; ++r) totals.push_back(recorder.run(r));
    const uint32_t final_wave = plan.last_wave() + 1;
    for (size_t i = 0; scale != 0 && i < totals.size(); ++i) {
      sums.push_back(just(plan, add_total(plan, totals[i], scale, final_wave)));
    }
    next_wave = plan.last_wave() + 1;
  }

  Recorder recorder;
  std::vector<Recorder::Total> totals;
  std::vector<Sum> sums;
  uint32_t next_wave;
};

// Reverse-mode differentiation of the recorded products. A shared value has one term of gradient
// from each of its users.
class Reversal {
 public:
  Reversal(Plan& plan, Wanted wanted, const std::vector<Recorder::Product>& products)
      : plan_(plan), wanted_(wanted), products_(products), gradients_(plan.ops.size()) {
    for (const Op& op : plan.ops) {
      needs_.push_back(op.kind == Kind::kLoad &&
                       (op.table == kLabels ? wanted.labels : wanted.words));
    }
    for (const auto& product : products) {
      const Op& op = plan.ops[product.op];
      needs_[product.op] = (wanted.weights && product.weight_bits) || needs(op.a) || needs(op.b);
    }
  }

  // A term of a sum whose gradient is `scale` times the value `gradient`.
  void pass(const Term& term, uint32_t gradient, double scale = 1) {
    if (needs(term)) gradients_[term.value].push_back({term.weight * scale, gradient});
  }

  void run() {
    for (auto product = products_.rbegin(); product != products_.rend(); ++product) undo(*product);
    const uint32_t wave = plan_.last_wave() + 1;
    for (uint32_t id = 0; id < gradients_.size(); ++id) {
      if (plan_.ops[id].kind != Kind::kLoad || gradients_[id].empty()) continue;
      Op op{Kind::kAddTo, short_sum(plan_, gradients_[id], kTermsPerSum)};
      op.table = plan_.ops[id].table == kLabels ? kOfLabels : kOfWords;
      op.row = plan_.ops[id].row;
      op.wave = wave;
      plan_.add(op);
    }
  }

 private:
  bool needs(const Term& term) const { return term.value != kNone && needs_[term.value]; }
  bool needs(Sum sum) const {
    const Term* first = plan_.terms.data() + sum.first;
    return std::any_of(first, first + sum.count, [&](const Term& term) { return needs(term); });
  }

  void undo(const Recorder::Product& product) {
    if (!needs_[product.op]) return;
    const Op op = plan_.ops[product.op];
    const Sum g = short_sum(plan_, gradients_[product.op], kTermsPerOperand);
    if (wanted_.weights && product.weight_bits) {
      add_dot(plan_, g, just(plan_, product.op), 0, product.weight_bits);
    }
    if (needs(op.a)) pull(kPullLeft, g, op.b, op.a);
    if (!needs(op.b)) return;
    const uint32_t of_right = pull(kPullRight, g, op.a, op.b);
    // Only up(n) of an inner node has a second term, which is stop·x(n).
    if (wanted_.weights && op.b.count == 2) {
      add_dot(plan_, just(plan_, of_right), {op.b.first + 1, 1}, 0, kStopBit);
    }
  }

  uint32_t pull(Mode mode, Sum g, Sum other, Sum operand) {
    const uint32_t gradient = plan_.add({Kind::kProduct, g, other, mode});
    for (uint32_t i = 0; i < operand.count; ++i) pass(plan_.terms[operand.first + i], gradient);
    return gradient;
  }

  Plan& plan_;
  Wanted wanted_;
  const std::vector<Recorder::Product>& products_;
  std::vector<bool> needs_;
  std::vector<std::vector<Term>> gradients_;
};

}  // namespace

Plan plan_forward(const Task& task, size_t first, size_t last) {
  Plan plan;
  const Recording recording(task, plan, first, last, task.weights.scale);
  for (size_t i = 0; i < last - first; ++i) {
    Op output{Kind::kOutput, recording.sums[i]};
    output.row = first + i;
    output.dots[0] = add_dot(plan, output.a, output.a, recording.next_wave);
    plan.add(output);
  }
  plan.schedule();
  return plan;
}

Plan plan_backward(const Task& task, Wanted wanted, size_t first, size_t last) {
  Plan plan;
  const bool normalize = task.settings.normalize;
  const Recording recording(task, plan, first, last, normalize ? 1 : 0);
  const double scale = normalize ? 1 : task.weights.scale;
  Reversal reversal(plan, wanted, recording.recorder.products());
  for (size_t i = 0; i < last - first; ++i) {
    uint32_t gradient = load(plan, kDirections, first + i);
    if (normalize) {
      Op project{Kind::kProject, just(plan, gradient), recording.sums[i]};
      project.dots = {add_dot(plan, project.a, project.b, recording.next_wave),
                      add_dot(plan, project.b, project.b, recording.next_wave)};
      gradient = plan.add(project);
    }
    const auto& [of_s, of_x] = recording.totals[i];
    for (const Term& term : of_s) reversal.pass(term, gradient, scale);
    for (const Term& term : of_x) reversal.pass(term, gradient, scale);
    if (wanted.weights && !of_x.empty()) {
      add_dot(plan, plan.sum({{scale, gradient}}), short_sum(plan, of_x, kTermsPerOperand), 0,
              kLoneBit);
    }
  }
  reversal.run();
  plan.schedule();
  return plan;
}

Plan plan_products(const int64_t* u_rows, const int64_t* v_rows, size_t first, size_t last) {
  Plan plan;
  std::unordered_map<int64_t, Sum> loaded[2];  // a broadcast operand is transformed once
  const auto operand = [&](Table table, int64_t row) {
    Sum& sum = loaded[table][row];
    if (sum.count == 0) sum = just(plan, load(plan, table, size_t(row)));
    return sum;
  };
  for (size_t i = first; i < last; ++i) {
    const Sum u = operand(kLabels, u_rows[i]), v = operand(kWords, v_rows[i]);
    Op output{Kind::kOutput, just(plan, plan.add({Kind::kProduct, u, v}))};
    output.row = i;
    plan.add(output);
  }
  plan.schedule();
  return plan;
}

}  // namespace dtk::cuda
