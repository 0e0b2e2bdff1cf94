// A record of weighted sums and products of vectors. It knows nothing of trees, of the back end,
// of the method or of the scalar type. A CPU thread runs the operations in the order in which they
// were added. A GPU runs them in waves of independent ones, which schedule() works out.
//
// An operation's number also names its result, which is a value. Operands are weighted sums of
// values and of hashed labels, so up(n) = node·product + stop·x(n) is never written to memory.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <vector>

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
constexpr size_t kKinds = size_t(Kind::kAddTo) + 1;

enum Mode : uint8_t {
  kBind,       // a ⊗ b
  kPullLeft,   // the gradient of u in u ⊗ b, if a is that of the product
  kPullRight,  // the gradient of v in b ⊗ v
};

struct Op {
  Kind kind;
  Sum a = {}, b = {};
  Mode mode = kBind;
  Table table = kOut;
  size_t row = 0;
  std::array<uint32_t, 2> dots{kNone, kNone};  // operations
  uint32_t wave = 0;
  uint32_t slot = kNone;  // where its vector, its dot or its output's status is kept
};

// Operations of one kind and one wave: order[first] and on.
struct Launch {
  Kind kind;
  uint32_t first, count;
};

class Plan {
 public:
  explicit Plan(size_t expected_ops = 0);

  // Terms with no weight are left out.
  Sum sum(const Term* first, const Term* end);
  Sum sum(std::initializer_list<Term> parts) { return sum(parts.begin(), parts.end()); }
  Sum sum(const std::vector<Term>& parts) { return sum(parts.data(), parts.data() + parts.size()); }
  // term + factor·rest
  Sum plus(Term term, Sum rest, double factor = 1);

  // A term for a label that no other has yet.
  Term hashed(uint64_t key);
  Term load(Table table, size_t row);
  // Writes the sum to memory, so that its readers have one term to read.
  Term store(Sum sum) { return {1, add({Kind::kSum, sum})}; }
  Term product(Sum a, Sum b, Mode mode = kBind) { return {1, add({Kind::kProduct, a, b, mode})}; }
  uint32_t dot(Sum a, Sum b, uint32_t earliest_wave = 0);
  // It goes in the first wave after its inputs, and no earlier than op.wave.
  uint32_t add(const Op& op);
  // Orders the operations and gives them slots. A slot is free again after its value's last wave.
  void schedule();

  uint32_t last_wave() const { return last_wave_; }

  struct TermRange {
    const Term *first, *last;
    const Term* begin() const { return first; }
    const Term* end() const { return last; }
  };
  // It lasts until a term is added.
  TermRange terms_of(Sum sum) const {
    return {terms.data() + sum.first, terms.data() + sum.first + sum.count};
  }
  template <class Visit>
  void for_each_input(const Op& op, Visit visit) const {
    for (const Sum& sum : {op.a, op.b}) {
      for (const Term& term : terms_of(sum)) {
        if (!term.is_hashed()) visit(term.value);
      }
    }
  }

  std::vector<uint64_t> label_keys;
  std::vector<Term> terms;
  std::vector<Op> ops;
  std::vector<Mark> marks;
  // Dots that add to the derivative by the logarithm of a weight.
  std::vector<Measure> derivatives;

  // These come from schedule().
  std::vector<uint32_t> order;
  std::vector<Launch> launches;
  uint32_t vector_slots = 0, dot_slots = 0, output_slots = 0;

 private:
  void order_into_launches();
  void assign_slots();

  uint32_t last_wave_ = 0;
};

}  // namespace dtk::plan
