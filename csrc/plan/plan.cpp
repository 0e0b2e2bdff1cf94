#include "plan/plan.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace dtk::plan {

Plan::Plan(size_t expected_ops) {
  ops.reserve(expected_ops);
  terms.reserve(2 * expected_ops);
}

Sum Plan::sum(const Term* first, const Term* end) {
  const size_t start = terms.size();
  if (start + size_t(end - first) >= kNone) throw std::length_error("the plan has too many terms");
  for (const Term* term = first; term < end; ++term) {
    if (term->weight != 0) terms.push_back(*term);
  }
  return {uint32_t(start), uint32_t(terms.size() - start)};
}

Sum Plan::plus(Term term, Sum rest, double factor) {
  const uint32_t first = sum({term}).first;
  for (uint32_t i = rest.first; i < rest.first + rest.count; ++i) sum({factor * terms[i]});
  return {first, uint32_t(terms.size() - first)};
}

Term Plan::load(Table table, size_t row) {
  Op op{Kind::kLoad};
  op.table = table;
  op.row = row;
  return {1, add(op)};
}

uint32_t Plan::dot(Sum a, Sum b, uint32_t earliest_wave) {
  Op op{Kind::kDot, a, b};
  op.wave = earliest_wave;
  return add(op);
}

Term Plan::hashed(uint64_t key) {
  label_keys.push_back(key);
  return {1, Term::kHashed | uint32_t(label_keys.size() - 1)};
}

uint32_t Plan::add(const Op& op) {
  if (ops.size() >= Term::kHashed) throw std::length_error("the plan has too many operations");
  uint32_t wave = op.wave;
  const auto follow = [&](uint32_t input) { wave = std::max(wave, ops[input].wave + 1); };
  if (op.kind != Kind::kLoad) wave = std::max(wave, 1u);  // as if hashed labels were loaded
  for_each_input(op, follow);
  for (uint32_t dot : op.dots) {
    if (dot != kNone) follow(dot);
  }
  last_wave_ = std::max(last_wave_, wave);
  ops.emplace_back(op).wave = wave;
  return uint32_t(ops.size() - 1);
}

void Plan::schedule() {
  order_into_launches();
  assign_slots();
}

// A counting sort by wave and kind.
void Plan::order_into_launches() {
  const auto group_of = [](const Op& op) { return op.wave * kKinds + size_t(op.kind); };
  std::vector<uint32_t> places((last_wave_ + 1) * kKinds);
  for (const Op& op : ops) ++places[group_of(op)];
  uint32_t first = 0;
  for (size_t group = 0; group < places.size(); ++group) {
    const uint32_t count = std::exchange(places[group], first);
    if (count > 0) launches.push_back({Kind(group % kKinds), first, count});
    first += count;
  }
  order.resize(ops.size());
  for (uint32_t id = 0; id < ops.size(); ++id) order[places[group_of(ops[id])]++] = id;
}

void Plan::assign_slots() {
  std::vector<uint32_t> last_use(ops.size());
  for (uint32_t id = 0; id < ops.size(); ++id) {
    const uint32_t wave = last_use[id] = ops[id].wave;
    for_each_input(ops[id],
                   [&](uint32_t input) { last_use[input] = std::max(last_use[input], wave); });
  }
  // For each wave, a linked list of the slots that are free after it.
  std::vector<uint32_t> first_freed(last_wave_ + 1, kNone), next_freed(ops.size()), free;
  uint32_t wave = 0;
  for (uint32_t id : order) {
    Op& op = ops[id];
    for (; wave < op.wave; ++wave) {
      for (uint32_t slot = first_freed[wave]; slot != kNone; slot = next_freed[slot]) {
        free.push_back(slot);
      }
    }
    if (op.kind == Kind::kDot) op.slot = dot_slots++;
    if (op.kind == Kind::kOutput) op.slot = output_slots++;
    if (op.kind >= Kind::kDot) continue;
    if (free.empty()) free.push_back(vector_slots++);
    op.slot = free.back();
    free.pop_back();
    next_freed[op.slot] = std::exchange(first_freed[last_use[id]], op.slot);
  }
}

}  // namespace dtk::plan
