#include "cuda/planner.hpp"

#include <algorithm>
#include <utility>

#include "differentiable.hpp"
#include "flat_map.hpp"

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

Sum sum_of(Plan& plan, const std::vector<Term>& terms) {
  return plan.sum(terms.data(), terms.data() + terms.size());
}

// One thread walks all the terms of a sum, so a long one is added up in rounds. It uses up `terms`.
Sum short_sum(Plan& plan, std::vector<Term>& terms, size_t most) {
  while (terms.size() > most) {
    size_t parts = 0;
    for (size_t first = 0; first < terms.size(); first += kTermsPerSum) {
      const size_t end = std::min(first + kTermsPerSum, terms.size());
      const Sum part = plan.sum(terms.data() + first, terms.data() + end);
      terms[parts++] = {1, plan.add({Kind::kSum, part})};
    }
    terms.resize(parts);
  }
  return sum_of(plan, terms);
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
  // A node's part in D, before `scale`: node·s + lone·x.
  struct Summand {
    uint32_t s;
    Term x;
  };

  Recorder(const Task& task, Plan& plan, size_t nodes)
      : task_(task),
        weights_(task.weights),
        plan_(plan),
        label_terms_(nodes / 8),
        words_(nodes / 8),
        known_products_{FlatMap<uint32_t>(nodes / 3), FlatMap<uint32_t>(nodes / 2)} {
    products_.reserve(nodes);
    summands_.reserve(nodes);
  }

  void run(size_t r) { recursion_.run(task_.forest, r); }

  // In the order that they were added to the plan.
  const std::vector<Product>& products() const { return products_; }
  // Those of all rows so far, one row after the other.
  const std::vector<Summand>& summands() const { return summands_; }

  Left head(Node node) {
    return heads_.get(node.label, [&]() -> Left {
      const Term x = label_term(node.label);
      return {{multiply({plan_.sum({x})}, {separator_}, nullptr).result}, x};
    });
  }

  Right word(Node node) {
    const int64_t row = task_.word_rows ? task_.word_rows[node.index] : kNoRow;
    const auto make = [&] {
      const Term x =
          row == kNoRow ? label_term(node.label) : Term{1, load(plan_, kWords, size_t(row))};
      return plan_.sum({times(weights_.word, x)});
    };
    return {row == kNoRow ? words_.get(node.label, make) : supplied_words_.get(row, make), true};
  }

  Left extend(Left left, Right right) {
    return {{multiply(left.operand, right, nullptr).result}, left.x};
  }

  Right close(Left left, Right right, Node) {
    const Product product = multiply(left.operand, right, &left.x);
    summands_.push_back({product.op, left.x});
    return {product.result};
  }

 private:
  Term label_term(uint32_t label) {
    const int64_t row = task_.label_rows ? task_.label_rows[label] : kNoRow;
    if (row == kNoRow) {
      return label_terms_.get(label, [&] { return plan_.hashed(task_.keys[label]); });
    }
    return {1, loaded_labels_.get(row, [&] { return load(plan_, kLabels, size_t(row)); })};
  }

  // Every operand has terms of its own, so where they start names it.
  Product multiply(Operand left, Operand right, const Term* closed) {
    const uint64_t key = uint64_t(left.sum.first) << 32 | right.sum.first;
    const uint32_t index = known_products_[bool(closed)].get(key, [&] {
      const uint32_t op = plan_.add({Kind::kProduct, left.sum, right.sum});
      const uint8_t bits = (closed ? kNodeBit : 0) | (right.is_word ? kWordBit : 0);
      const Sum result = closed ? plan_.sum({{weights_.node, op}, times(weights_.stop, *closed)})
                                : just(plan_, op);
      products_.push_back({op, bits, result});
      return uint32_t(products_.size() - 1);
    });
    return products_[index];
  }

  const Task& task_;
  const Weights& weights_;
  Plan& plan_;
  Sum separator_ = plan_.sum({plan_.hashed(separator_key(task_.settings))});
  Recursion<Recorder> recursion_{*this};
  FlatMap<Term> label_terms_;
  FlatMap<Left> heads_;
  FlatMap<Sum> words_, supplied_words_;
  FlatMap<uint32_t> loaded_labels_;
  FlatMap<uint32_t> known_products_[2];  // by whether they close a fold
  std::vector<Product> products_;
  std::vector<Summand> summands_;
};

// One row's.
struct Summands {
  const Recorder::Summand *first, *last;
  auto begin() const { return first; }
  auto end() const { return last; }
};

uint32_t add_dot(Plan& plan, Sum a, Sum b, uint32_t wave, uint8_t weight_bits = 0) {
  Op op{Kind::kDot, a, b};
  op.wave = wave;
  op.weight_bits = weight_bits;
  return plan.add(op);
}

// The products of some rows, and then each row's sum if `scale` is not zero.
class Recording {
 public:
  Recording(const Task& task, Plan& plan, size_t first, size_t last, double scale)
      : weights_(task.weights), plan_(plan), recorder_(task, plan, task.nodes(first, last)) {
    for (size_t r = first; r < last; ++r) {
      recorder_.run(r);
      starts_.push_back(recorder_.summands().size());
    }
    const uint32_t final_wave = plan.last_wave() + 1;
    for (size_t i = 0; scale != 0 && i < last - first; ++i) {
      sums_.push_back(just(plan, add_total(summands(i), scale, final_wave)));
    }
    next_wave_ = plan.last_wave() + 1;
  }

  const std::vector<Recorder::Product>& products() const { return recorder_.products(); }
  // Rows count from the first of the recording.
  Summands summands(size_t row) const {
    const Recorder::Summand* all = recorder_.summands().data();
    return {all + starts_[row], all + starts_[row + 1]};
  }
  Sum sum(size_t row) const { return sums_[row]; }
  uint32_t next_wave() const { return next_wave_; }

 private:
  // Adds up `scale` times D, in one sum for each stretch of waves. A wave depends on the shape of a
  // subtree alone, and so does this order.
  uint32_t add_total(Summands row, double scale, uint32_t final_wave) {
    size_t used = 1;
    for (const auto& summand : row) {
      if (weights_.lone > 0) stretches_[0].push_back(times(scale, times(weights_.lone, summand.x)));
    }
    for (const auto& summand : row) {
      const size_t stretch = plan_.ops[summand.s].wave / kWavesPerSum;
      used = std::max(used, stretch + 1);
      if (used > stretches_.size()) stretches_.resize(used);
      stretches_[stretch].push_back({weights_.node * scale, summand.s});
    }
    uint32_t sum = kNone;
    for (uint32_t stretch = 0; stretch < used; ++stretch) {
      std::vector<Term>& terms = stretches_[stretch];
      if (stretch > 0 && terms.empty()) continue;
      if (sum != kNone) terms.push_back({1, sum});
      Op op{Kind::kSum, sum_of(plan_, terms)};
      op.wave = std::min((stretch + 1) * kWavesPerSum, final_wave);
      sum = plan_.add(op);
      terms.clear();
    }
    return sum;
  }

  const Weights& weights_;
  Plan& plan_;
  Recorder recorder_;
  std::vector<size_t> starts_{0};
  std::vector<std::vector<Term>> stretches_{1};  // empty between rows
  std::vector<Sum> sums_;
  uint32_t next_wave_;
};

// A list of terms for each value, all in one array.
class TermLists {
 public:
  explicit TermLists(size_t values) : last_(values, kNone) { links_.reserve(3 * values); }

  bool is_empty(uint32_t value) const { return last_[value] == kNone; }
  void append(uint32_t value, Term term) {
    links_.push_back(
        {term.weight, term.value, std::exchange(last_[value], uint32_t(links_.size()))});
  }
  // A copy of the list, which lasts until the next.
  std::vector<Term>& copy(uint32_t value) {
    copy_.clear();
    for (uint32_t at = last_[value]; at != kNone; at = links_[at].before) {
      copy_.push_back({links_[at].weight, links_[at].value});
    }
    std::reverse(copy_.begin(), copy_.end());
    return copy_;
  }

 private:
  struct Link {
    double weight;
    uint32_t value, before;
  };
  std::vector<uint32_t> last_;
  std::vector<Link> links_;
  std::vector<Term> copy_;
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
    if (needs(term)) gradients_.append(term.value, {term.weight * scale, gradient});
  }

  void run() {
    for (auto product = products_.rbegin(); product != products_.rend(); ++product) undo(*product);
    const uint32_t wave = plan_.last_wave() + 1;
    for (uint32_t id = 0; id < needs_.size(); ++id) {
      if (plan_.ops[id].kind != Kind::kLoad || gradients_.is_empty(id)) continue;
      Op op{Kind::kAddTo, short_sum(plan_, gradients_.copy(id), kTermsPerSum)};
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
    const Sum g = short_sum(plan_, gradients_.copy(product.op), kTermsPerOperand);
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
  std::vector<uint8_t> needs_;  // whether each recorded value wants a gradient
  TermLists gradients_;
};

}  // namespace

Plan plan_forward(const Task& task, size_t first, size_t last) {
  Plan plan(task.nodes(first, last));
  const Recording recording(task, plan, first, last, task.weights.scale);
  for (size_t i = 0; i < last - first; ++i) {
    Op output{Kind::kOutput, recording.sum(i)};
    output.row = first + i;
    output.dots[0] = add_dot(plan, output.a, output.a, recording.next_wave());
    plan.add(output);
  }
  plan.schedule();
  return plan;
}

Plan plan_backward(const Task& task, Wanted wanted, size_t first, size_t last) {
  Plan plan(3 * task.nodes(first, last));
  const bool normalize = task.settings.normalize;
  const Recording recording(task, plan, first, last, normalize ? 1 : 0);
  const double scale = normalize ? 1 : task.weights.scale;
  Reversal reversal(plan, wanted, recording.products());
  std::vector<Term> of_x;
  for (size_t i = 0; i < last - first; ++i) {
    uint32_t gradient = load(plan, kDirections, first + i);
    if (normalize) {
      Op project{Kind::kProject, just(plan, gradient), recording.sum(i)};
      project.dots = {add_dot(plan, project.a, project.b, recording.next_wave()),
                      add_dot(plan, project.b, project.b, recording.next_wave())};
      gradient = plan.add(project);
    }
    of_x.clear();
    for (const auto& [s, x] : recording.summands(i)) {
      reversal.pass({task.weights.node, s}, gradient, scale);
      if (task.weights.lone > 0) of_x.push_back(times(task.weights.lone, x));
    }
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
  Plan plan(4 * (last - first));
  FlatMap<Sum> loaded[2];  // a broadcast operand is transformed once
  const auto operand = [&](Table table, int64_t row) {
    return loaded[table].get(row, [&] { return just(plan, load(plan, table, size_t(row))); });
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
