// Work for a device, as waves of independent operations on vectors. It knows nothing of CUDA, of
// the method or of the scalar type.
//
// An operation's number also names its result, which is a value. Operands are weighted sums of
// values and of hashed labels, so up(n) = node·product + stop·x(n) is never written to memory.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <vector>

namespace dtk::cuda {

constexpr uint32_t kNone = UINT32_MAX;

struct Term {
  double weight;
  uint32_t value;      // or kNone, for a hashed label:
  uint32_t label = 0;  // its place in Plan::label_keys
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
  kProject,  // (a - b·⟨a, b⟩/⟨b, b⟩) / ‖b‖, from those two dots: the adjoint of normalising b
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
  // A dot adds to the derivative by the logarithm of each of node, stop, word and lone set here.
  uint8_t weight_bits = 0;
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
  // A term for a label that no other has yet.
  Term hashed(uint64_t key);
  // It goes in the first wave after its inputs, and no earlier than op.wave.
  uint32_t add(const Op& op);
  // Orders the operations and gives them slots. A slot is free again after its value's last wave.
  void schedule();

  uint32_t last_wave() const { return last_wave_; }

  std::vector<uint64_t> label_keys;
  std::vector<Term> terms;
  std::vector<Op> ops;
  std::vector<uint32_t> order;
  std::vector<Launch> launches;
  uint32_t vector_slots = 0, dot_slots = 0, output_slots = 0;

 private:
  template <class Visit>
  void for_each_input(const Op& op, Visit visit) const;
  void order_into_launches();
  void assign_slots();

  uint32_t last_wave_ = 0;
};

}  // namespace dtk::cuda
