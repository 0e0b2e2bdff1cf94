// A plan in the form that the kernels read. Any thread can make one, since it holds no address in
// the runner's memory. The runner fills those in as it copies the program to pinned memory.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "cuda/fft.hpp"
#include "cuda/request.hpp"

namespace dtk::cuda {

// A launch, or as much of one as the staging arrays hold.
struct Step {
  Launch launch;
  uint32_t first_staged, staged_count;
};

// The dot in that slot adds to the derivative by the logarithm of that weight.
struct Derivative {
  uint32_t slot;
  Weight weight;
};

// What a program leaves to be read when it has run.
struct Yield {
  std::vector<size_t> output_rows;  // by slot
  std::vector<Derivative> derivatives;
};

template <class T>
struct Program {
  // Where a term's numbers are. The vector slots come next, and then the hashed labels.
  static constexpr uint32_t kNowhere = 0, kFirstSlot = 1;

  List<DeviceOp<T>> ops;  // in the order of the steps
  List<DeviceTerm<T>> terms;
  List<uint32_t> places;  // one a term
  List<Staged> staged;
  List<uint64_t> label_keys;  // of the labels that have to be on the device
  uint32_t vector_slots, dot_slots;
  size_t staging_rows = 0;
  std::vector<Step> steps = {};
  Yield yield = {};
};

template <class T>
class Translator {
 public:
  // `most_products` is how many convolutions the staging arrays hold.
  Translator(size_t dim, bool convolves, uint32_t most_products)
      : dim_(dim), convolves_(convolves), most_products_(most_products) {}

  // The program lies in the plan's arena.
  Program<T> translate(const Plan& plan, const Tables<T>& tables) const {
    Arena* const arena = plan.arena;
    Program<T> program{List<DeviceOp<T>>(arena, plan.ops.size()),
                       List<DeviceTerm<T>>(arena, plan.terms.size()),
                       List<uint32_t>(arena, plan.terms.size()),
                       List<Staged>(arena, convolves_ ? 2 * plan.ops.size() : 0),
                       List<uint64_t>(arena),
                       plan.vector_slots,
                       plan.dot_slots};
    if (convolves_) {
      std::copy(plan.label_keys.begin(), plan.label_keys.end(),
                program.label_keys.extend(plan.label_keys.size()));
    }
    add_ops(plan, tables, program);
    add_terms(plan, program);
    add_steps(plan, program);
    program.yield.derivatives.reserve(plan.derivatives.size());
    for (const auto [dot, mark] : plan.derivatives) {
      program.yield.derivatives.push_back({plan.ops[dot].slot, plan.marks[mark].weight});
    }
    return program;
  }

 private:
  void add_ops(const Plan& plan, const Tables<T>& tables, Program<T>& program) const {
    program.yield.output_rows.resize(plan.output_slots);
    DeviceOp<T>* out = program.ops.extend(plan.ops.size());
    for (uint32_t id : plan.order) {
      const Op& op = plan.ops[id];
      DeviceOp<T>& result = *out++;
      result = {op.a, op.b, nullptr, nullptr, id, op.slot, {kNone, kNone}, op.mode};
      for (size_t i = 0; i < 2; ++i) {
        if (op.dots[i] != kNone) result.inputs[i] = plan.ops[op.dots[i]].slot;
      }
      if (op.kind == Kind::kLoad) result.in = tables.inputs[op.table] + op.row * dim_;
      if (op.kind >= Kind::kOutput && tables.outputs[op.table]) {
        result.out = tables.outputs[op.table] + op.row * dim_;
      }
      if (op.kind == Kind::kOutput) program.yield.output_rows[op.slot] = op.row;
    }
  }

  // Labels and values alternate with no pattern, so this goes by a table and not by a branch.
  void add_terms(const Plan& plan, Program<T>& program) const {
    struct Source {
      uint64_t key;
      uint32_t value, place;
    };
    List<Source> sources(plan.arena, plan.ops.size() + plan.label_keys.size());
    for (uint32_t id = 0; id < plan.ops.size(); ++id) {
      sources.push_back({0, id, Program<T>::kFirstSlot + plan.ops[id].slot});
    }
    uint32_t place = Program<T>::kFirstSlot + plan.vector_slots;
    for (uint64_t key : plan.label_keys) {
      sources.push_back({key, kNone, convolves_ ? place++ : Program<T>::kNowhere});
    }
    DeviceTerm<T>* out = program.terms.extend(plan.terms.size());
    uint32_t* places = program.places.extend(plan.terms.size());
    for (const Term& term : plan.terms) {
      const Source& source = sources[term.label() + term.is_hashed() * plan.ops.size()];
      int exponent = 0;
      const T mantissa = T(std::frexp(term.weight, &exponent));
      *out++ = {nullptr, source.key, mantissa, exponent, source.value};
      *places++ = source.place;
    }
  }

  void add_steps(const Plan& plan, Program<T>& program) const {
    // For each sum and order, where in program.staged it was last put.
    List<uint32_t> last_staged(plan.arena, convolves_ ? (plan.terms.size() + 1) * kResult : 0,
                               kNone);
    for (const Launch& whole : plan.launches) {
      if (!convolves_ || whole.kind != Kind::kProduct) {
        program.steps.push_back({whole, 0, 0});
        continue;
      }
      for (uint32_t done = 0; done < whole.count; done += most_products_) {
        const uint32_t count = std::min(most_products_, whole.count - done);
        add_convolutions({whole.kind, whole.first + done, count}, last_staged, program);
      }
    }
  }

  // Lists their distinct operands, and tells each convolution where its two are.
  void add_convolutions(Launch launch, List<uint32_t>& last_staged, Program<T>& program) const {
    List<Staged>& staged = program.staged;
    const uint32_t first = uint32_t(staged.size());
    const auto row_of = [&](Sum sum, Order order) {
      uint32_t& place = last_staged[(sum.count ? size_t(sum.first) + 1 : 0) * kResult + order];
      if (place == kNone || place < first) {
        place = uint32_t(staged.size());
        staged.push_back({sum, order});
      }
      return place - first;
    };
    for (uint32_t i = launch.first; i < launch.first + launch.count; ++i) {
      DeviceOp<T>& op = program.ops[i];
      op.inputs[0] = row_of(op.a, op.mode == kBind ? kFirst : kReversed);
      op.inputs[1] = row_of(op.b, op.mode == kPullRight ? kFirst : kSecond);
    }
    const uint32_t count = uint32_t(staged.size()) - first;
    program.steps.push_back({launch, first, count});
    program.staging_rows = std::max<size_t>(
        {program.staging_rows, padded_rows(count, dim_), padded_rows(launch.count, dim_)});
  }

  size_t dim_;
  bool convolves_;
  uint32_t most_products_;
};

}  // namespace dtk::cuda
