// A record of weighted sums and products of vectors. It knows nothing of trees, of the back end,
// of the method or of the scalar type. A CPU thread runs the operations in the order in which they
// were added. A GPU runs them in waves of independent ones, which schedule() works out.
//
// An operation's number also names its result, which is a value. Operands are weighted sums of
// values and of hashed labels, so up(n) = node·product + stop·x(n) is never written to memory.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <vector>

#include "plan/arena.hpp"

namespace dtk::plan {

constexpr uint32_t kNone = UINT32_MAX;

struct Term {
  static constexpr uint32_t kHashed = 1u << 31;

  double weight;
  uint32_t value;         // an operation, or kHashed and a place in Plan::label_keys
  uint32_t mark = kNone;  // a place in Plan::marks, if a kernel's weight is a factor of `weight`

  bool is_hashed() const { return value & kHashed; }
  uint32_t label() const { return value & ~kHashed; }
};

inline Term operator*(double factor, Term term) {
  term.weight *= factor;
  return term;
}

// The use of one of a kernel's weights at one node. The numbers are those of the fields of Terms.
enum class Weight : uint8_t { kNode, kStop, kWord, kLone };
struct Mark {
  Weight weight;
  size_t node;
};

// The value of `op` goes with Plan::marks[mark].
struct Measure {
  uint32_t op, mark;
};

// A run of terms.
struct Sum {
  uint32_t first = 0, count = 0;
};

// The caller's arrays.
enum Table : uint8_t { kLabels, kWords, kDirections, kOfLabels, kOfWords, kOut, kTables };

enum class Kind : uint8_t {
  kLoad,     // a row of a table
  kProduct,  // see Mode
  kSum,      // a
  // (a - b·⟨a, b⟩/⟨b, b⟩) / ‖b‖, from those two dots: the adjoint of normalising b. On the CPU the
  // first may be kNone, for zero.
  kProject,
  // These make no vector:
  kDot,     // ⟨a, b⟩
  kOutput,  // writes a, which is one value, to a row of kOut; dots[0] is ⟨a, a⟩ or kNone
  kAddTo,   // adds a to a row of a table
};

enum Mode : uint8_t {
  kBind,       // a ⊗ b
  kPullLeft,   // the gradient of u in u ⊗ b, if a is that of the product
  kPullRight,  // the gradient of v in b ⊗ v
};

struct Op {
  Kind kind;
  Mode mode = kBind;
  Table table = kOut;
  Sum a = {}, b = {};
  uint32_t wave = 0;
  size_t row = 0;
  std::array<uint32_t, 2> dots{kNone, kNone};  // operations
  uint32_t slot = kNone;  // where its vector, its dot or its output's status is kept

  explicit Op(Kind kind, Sum a = {}, Sum b = {}, Mode mode = kBind)
      : kind(kind), mode(mode), a(a), b(b) {}
};

// Operations of one kind and one wave: order[first] and on.
struct Launch {
  Kind kind;
  uint32_t first, count;
};

class Plan {
 public:
  // The arena, if there is one, must outlast the plan.
  Plan(size_t expected_ops, Arena* arena);

  // Terms with no weight are left out.
  Sum sum(const Term* first, const Term* end) {
    return sum_of(size_t(end - first), [&](size_t i) { return first[i]; });
  }
  Sum sum(std::initializer_list<Term> parts) { return sum(parts.begin(), parts.end()); }
  Sum sum(const std::vector<Term>& parts) { return sum(parts.data(), parts.data() + parts.size()); }
  // term + factor·rest
  Sum plus(Term term, Sum rest, double factor = 1) {
    return sum_of(rest.count + 1,
                  [&](size_t i) { return i == 0 ? term : factor * terms[rest.first + i - 1]; });
  }
  // Of term_at(0) to term_at(count - 1).
  template <class TermAt>
  Sum sum_of(size_t count, TermAt term_at);

  // A term for a label that no other has yet.
  Term hashed(uint64_t key) {
    label_keys.push_back(key);
    return {1, Term::kHashed | uint32_t(label_keys.size() - 1)};
  }
  Term load(Table table, size_t row) {
    Op op{Kind::kLoad};
    op.table = table;
    op.row = row;
    return {1, add(op)};
  }
  // Writes the sum to memory, so that its readers have one term to read.
  Term store(Sum sum) { return {1, add(Op{Kind::kSum, sum})}; }
  Term product(Sum a, Sum b, Mode mode = kBind) { return {1, add(Op{Kind::kProduct, a, b, mode})}; }
  uint32_t dot(Sum a, Sum b, uint32_t earliest_wave = 0) {
    Op op{Kind::kDot, a, b};
    op.wave = earliest_wave;
    return add(op);
  }
  // It goes in the first wave after its inputs, and no earlier than op.wave.
  uint32_t add(Op op);
  // Orders the operations and gives them slots. A slot is free again after its value's last wave.
  void schedule();

  uint32_t last_wave() const { return last_wave_; }
  // Hashed labels count as loaded, in wave 0.
  uint32_t wave_of(Term term) const { return groups_[entry_of(term)] / kGroupsInAWave; }

  struct TermRange {
    const Term *first, *last;
    const Term* begin() const { return first; }
    const Term* end() const { return last; }
  };
  // It lasts until a term is added.
  TermRange terms_of(Sum sum) const {
    return {terms.begin() + sum.first, terms.begin() + sum.first + sum.count};
  }
  template <class Visit>
  void for_each_input(const Op& op, Visit visit) const {
    for (const Sum& sum : {op.a, op.b}) {
      for (const Term& term : terms_of(sum)) {
        if (!term.is_hashed()) visit(term.value);
      }
    }
  }

  Arena* const arena;  // for the working memory of whatever adds to the plan too
  List<uint64_t> label_keys;
  List<Term> terms;
  List<Op> ops;
  List<Mark> marks;
  // Dots that add to the derivative by the logarithm of a weight.
  List<Measure> derivatives;

  // These come from schedule().
  List<uint32_t> order;
  List<Launch> launches;
  uint32_t vector_slots = 0, dot_slots = 0, output_slots = 0;

 private:
  static constexpr uint32_t kGroupsInAWave = 8;  // one for each Kind
  static_assert(uint32_t(Kind::kAddTo) < kGroupsInAWave);
  static constexpr size_t kMostOps = kNone / kGroupsInAWave / 2;

  // The waves of a sum, kept at its first term so that an operation need not go through the others.
  // Those have kNone.
  struct Timing {
    uint32_t last_written, last_read;
  };

  // 0 for any hashed label, or else the operation plus 1. A branch here would often be
  // mispredicted.
  static uint32_t entry_of(Term term) {
    return (term.value + 1) & (uint32_t(term.is_hashed()) - 1);
  }

  void order_into_launches();
  List<uint32_t> last_reads() const;
  void assign_slots();

  List<uint32_t> groups_;  // by entry: the wave and the kind
  List<Timing> timings_;   // one a term
  uint32_t last_wave_ = 0;
};

// These two are most of the work of planning, and most of theirs falls away where they are called.

template <class TermAt>
[[gnu::always_inline]] inline Sum Plan::sum_of(size_t count, TermAt term_at) {
  const size_t first = terms.size();
  if (first + count >= kNone) throw std::length_error("the plan has too many terms");
  Term* const out = terms.extend(count);
  Timing* const timings = timings_.extend(count);
  uint32_t kept = 0, last_written = 0;
  for (size_t i = 0; i < count; ++i) {
    const Term term = term_at(i);
    if (term.weight == 0) continue;
    last_written = std::max(last_written, wave_of(term));
    timings[kept] = {kNone, kNone};
    out[kept++] = term;
  }
  if (kept > 0) timings[0] = {last_written, 0};
  terms.drop(count - kept);
  timings_.drop(count - kept);
  return {uint32_t(first), kept};
}

[[gnu::always_inline]] inline uint32_t Plan::add(Op op) {
  const uint32_t id = uint32_t(groups_.size() - 1);
  if (id >= kMostOps) throw std::length_error("the plan has too many operations");
  const auto follow = [&](Sum sum) {
    if (sum.count > 0) op.wave = std::max(op.wave, timings_[sum.first].last_written + 1);
  };
  const auto read = [&](Sum sum) {
    if (sum.count == 0) return;
    timings_[sum.first].last_read = std::max(timings_[sum.first].last_read, op.wave);
  };
  if (op.kind != Kind::kLoad) op.wave = std::max(op.wave, 1u);
  follow(op.a);
  follow(op.b);
  if (op.dots[0] != kNone) op.wave = std::max(op.wave, ops[op.dots[0]].wave + 1);
  if (op.dots[1] != kNone) op.wave = std::max(op.wave, ops[op.dots[1]].wave + 1);
  read(op.a);
  read(op.b);
  last_wave_ = std::max(last_wave_, op.wave);
  groups_.push_back(op.wave * kGroupsInAWave + uint32_t(op.kind));
  // Field by field. Copying an Op whole, just after its fields were written, stalls the processor.
  Op& added = *new (ops.extend(1)) Op(op.kind, op.a, op.b, op.mode);
  added.table = op.table;
  added.wave = op.wave;
  added.row = op.row;
  added.dots = {op.dots[0], op.dots[1]};
  return id;
}

}  // namespace dtk::plan
