// Reverse-mode differentiation of a plan's loads, sums and products. It adds to the same plan.
#pragma once

#include <vector>

#include "plan/planner.hpp"

namespace dtk::plan {

class Reversal {
 public:
  // Of all that the plan has so far. `marked_values` are in the order of the values.
  Reversal(Plan& plan, Running running, Wanted wanted, const List<Measure>& marked_values);

  // The terms of one output, whose gradient is `gradient`.
  void start(Plan::TermRange terms, Term gradient);
  void run();

 private:
  // A value has one term of gradient from each of its users. They are linked lists in one array.
  struct Link {
    double weight;
    uint32_t value, before;
  };

  bool needs(const Term& term) const { return !term.is_hashed() && needs_[term.value]; }
  bool needs_as_operand(Sum operand) const;
  uint32_t mark_of_only_term(Sum operand) const;

  void pass(Term term, Term gradient);
  void pass_to_each(Sum sum, Term gradient);
  Sum gradient_of(uint32_t value, size_t most_terms);
  Sum shortened(std::vector<Term>& terms, size_t most);
  void undo(uint32_t value, uint32_t mark);
  void add_to_table(uint32_t load, uint32_t wave);

  Plan& plan_;
  const Running running_;
  const List<Measure>& marked_values_;
  List<uint8_t> needs_;  // whether each value wants a gradient
  List<uint32_t> last_links_;
  List<Link> links_;
  // Working memory.
  List<uint32_t> chain_;
  std::vector<Term> terms_;
};

}  // namespace dtk::plan
