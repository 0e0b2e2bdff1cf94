// The plans for a device, with no device: run on single numbers, where ⊗ is multiplication.
#include <cmath>
#include <random>
#include <string>

#include "brackets.hpp"
#include "check.hpp"
#include "plan/planner.hpp"

namespace {

using namespace dtk;
using namespace dtk::plan;

const Settings kSettings{Method::kSpectral, 16, 0, {}, false, 0};
constexpr Weights kWhole{0.6, 0.5, 0.9, 0.3, 2}, kPartial{0.6, 0.5, 0.9, 0, 2, 0.7};

Forest forest_of(const std::vector<std::string>& rows) {
  Forest forest;
  for (const auto& row : rows) CHECK(!add_example(forest, row, {0, 0}, Combine::kSum, false));
  return forest;
}

std::string random_tree(std::mt19937& generator, int depth) {
  std::string text = "(n" + std::to_string(generator() % 3);
  for (size_t children = 1 + generator() % 3; children > 0; --children) {
    text += depth > 0 && generator() % 3 ? random_tree(generator, depth - 1)
                                         : " w" + std::to_string(generator() % 3) + " ";
  }
  return text + ")";
}

double hashed(uint64_t key) { return 0.5 + double(key % 1000) / 2000; }

struct Results {
  std::vector<double> tables[kTables];
  double of_weights[4] = {};
};

// It reads through the slots, and checks that no operation sees its own wave's writes.
void run(const Plan& plan, Results& results) {
  std::vector<double> slots(plan.vector_slots, NAN);
  std::vector<uint32_t> holders(plan.vector_slots, kNone), read_in(plan.vector_slots, kNone);
  std::vector<double> dots(plan.ops.size(), NAN);
  uint32_t next = 0;
  for (const Launch& launch : plan.launches) {
    CHECK(launch.first == next);
    for (; next < launch.first + launch.count; ++next) {
      const Op& op = plan.ops[plan.order[next]];
      CHECK(op.kind == launch.kind && op.wave == plan.ops[plan.order[launch.first]].wave);
      const auto evaluate = [&](Sum sum) {
        double total = 0;
        for (uint32_t i = sum.first; i < sum.first + sum.count; ++i) {
          const Term& term = plan.terms[i];
          if (term.is_hashed()) {
            total += term.weight * hashed(plan.label_keys[term.label()]);
            continue;
          }
          const Op& input = plan.ops[term.value];
          CHECK(input.wave < op.wave && holders[input.slot] == term.value);
          read_in[input.slot] = op.wave;
          total += term.weight * slots[input.slot];
        }
        return total;
      };
      const double a = evaluate(op.a), b = evaluate(op.b);
      if (op.kind >= Kind::kOutput) results.tables[op.table].at(op.row) += a;
      dots[plan.order[next]] = a * b;
      if (op.kind >= Kind::kDot) continue;
      CHECK(read_in[op.slot] != op.wave);
      holders[op.slot] = plan.order[next];
      slots[op.slot] = op.kind == Kind::kLoad  ? results.tables[op.table].at(op.row)
                       : op.kind == Kind::kSum ? a
                                               : a * b;
    }
  }
  CHECK(next == plan.ops.size());
  for (const auto [dot, mark] : plan.derivatives) {
    results.of_weights[size_t(plan.marks[mark].weight)] += dots[dot];
  }
}

// Over the non-empty subsequences of the children: their product, times `gap` for each one skipped.
double subsequences(const std::vector<double>& children, double gap) {
  double sum = 0;
  for (unsigned kept = 1; kept < 1u << children.size(); ++kept) {
    double product = 1;
    for (size_t i = size_t(__builtin_ctz(kept)); kept >> i; ++i) {
      product *= (kept >> i) & 1 ? children[i] : gap;
    }
    sum += product;
  }
  return sum;
}

double partial_total(const Forest& forest, const std::vector<double>& x, const Weights& w) {
  std::vector<double> up(forest.labels.size());
  double sum = 0;
  for (size_t n = up.size(); n--;) {
    std::vector<double> children;
    for (size_t c = n + 1; c < n + forest.sizes[n]; c += forest.sizes[c]) children.push_back(up[c]);
    const double expanded = hashed(separator_key(kSettings)) * subsequences(children, w.gap);
    up[n] = w.node * x[forest.labels[n]] * (children.empty() ? w.word : w.stop + expanded);
    sum += w.scale * up[n];
  }
  return sum;
}

// The sum of D over all rows, by the definition.
double total(const Forest& forest, const std::vector<double>& x, const Weights& w) {
  if (w.is_partial()) return partial_total(forest, x, w);
  std::vector<double> up(forest.labels.size());
  double sum = 0;
  for (size_t n = up.size(); n--;) {
    const double own = x[forest.labels[n]];
    double s = w.node * own * hashed(separator_key(kSettings));
    for (size_t c = n + 1; c < n + forest.sizes[n]; c += forest.sizes[c]) s *= up[c];
    up[n] = forest.sizes[n] == 1 ? w.word * own : w.stop * own + s;
    if (forest.sizes[n] > 1) sum += w.scale * (s + w.lone * own);
  }
  return sum;
}

std::vector<uint64_t> keys_of(const Forest& forest) {
  std::vector<uint64_t> keys;
  for (uint32_t id = 0; id < forest.vocabulary.size(); ++id)
    keys.push_back(forest.vocabulary.hash(id));
  return keys;
}

void plans_give_the_recursion_and_its_derivatives(const Weights& weights, size_t arena_bytes) {
  Arena arena(arena_bytes);
  std::mt19937 generator(1);
  std::vector<std::string> rows{"()", "(w0)", "(n0 w0) (n0 w0)",
                                "(n1 w0 w1 w2 w0 w1 w2 w0 w1 w2 w0 w1)"};
  while (rows.size() < 60) rows.push_back(random_tree(generator, 5));
  const Forest forest = forest_of(rows);
  std::vector<int64_t> label_rows(forest.vocabulary.size());
  for (size_t id = 0; id < label_rows.size(); ++id) label_rows[id] = id % 2 ? -1 : int64_t(id);
  const std::vector<uint64_t> keys = keys_of(forest);
  const Task task{Running::kInWaves, kSettings, forest, keys, weights, label_rows.data(), nullptr};
  Results results;
  auto& x = results.tables[kLabels];
  for (size_t id = 0; id < label_rows.size(); ++id)
    x.push_back(id % 2 ? hashed(task.keys[id]) : 1.1);
  results.tables[kDirections].assign(rows.size(), 1);
  results.tables[kOfLabels].resize(x.size());
  results.tables[kOut].resize(rows.size());
  for (size_t first : {0, 30}) {
    arena.reset();
    run(plan_forward(task, first, first + 30, &arena), results);
    run(plan_backward(task, {true, false, true}, first, first + 30, &arena), results);
  }

  const double expected = total(forest, x, weights), step = 1e-7;
  const auto check_slope = [&](double slope, double moved) {
    CHECK(std::abs(slope - (moved - expected) / step) < 1e-4 * std::abs(slope));
  };
  double sum = 0;
  for (double value : results.tables[kOut]) sum += value;
  CHECK(std::abs(sum - expected) < 1e-12 * expected);
  for (size_t id = 0; id < x.size(); id += 2) {
    auto moved = x;
    moved[id] += step;
    check_slope(results.tables[kOfLabels][id], total(forest, moved, weights));
  }
  size_t i = 0;
  for (auto weight : {&Weights::node, &Weights::stop, &Weights::word, &Weights::lone}) {
    if (weights.is_partial() && weight != &Weights::node) break;  // only it depends on the decay
    Weights moved = weights;
    moved.*weight *= 1 + step;
    check_slope(results.of_weights[i++], total(forest, x, moved));
  }
}

Plan plan_of(const std::vector<std::string>& rows, const Weights& weights) {
  const Forest forest = forest_of(rows);
  const std::vector<uint64_t> keys = keys_of(forest);
  const Task task{Running::kInWaves, kSettings, forest, keys, weights, nullptr, nullptr};
  return plan_forward(task, 0, rows.size());
}

void heads_and_pairs_are_shared(const Weights& weights) {
  const Plan plan = plan_of({"(S (A a) (A a))", "(T (A a) (A b))"}, weights);
  size_t products = 0;
  for (const Op& op : plan.ops) products += op.kind == Kind::kProduct;
  CHECK(products == 3 + 2 + 4);  // heads, pairs, and two children of each root
}

void a_deep_tree_reuses_its_slots(const Weights& weights) {
  std::string tree;
  for (int i = 0; i < 100000; ++i) tree += "(A ";
  CHECK(plan_of({tree + "w" + std::string(100000, ')')}, weights).vector_slots < 24);
}

void a_wide_node_takes_a_few_terms_for_each_child(const Weights& weights) {
  std::string tree = "(A";
  for (int i = 0; i < 1000; ++i) tree += " w" + std::to_string(i);
  CHECK(plan_of({tree + ")"}, weights).terms.size() < 25 * 1000);
}

}  // namespace

int main() {
  for (const Weights& weights : {kWhole, kPartial}) {
    for (size_t arena_bytes : {0, 100'000, 10'000'000}) {  // for none of a plan, a part, and all
      plans_give_the_recursion_and_its_derivatives(weights, arena_bytes);
    }
    heads_and_pairs_are_shared(weights);
    a_deep_tree_reuses_its_slots(weights);
    a_wide_node_takes_a_few_terms_for_each_child(weights);
  }
}
