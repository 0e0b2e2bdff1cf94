// A binding for Recursion that takes supplied vectors, and can record its products for the adjoint.
#pragma once

#include <vector>

#include "cpu/leaves.hpp"
#include "cpu/scaling.hpp"
#include "recursion.hpp"

namespace dtk::cpu {

template <class Algebra, class T = typename Algebra::Scalar>
class Tape {
 public:
  static constexpr size_t kLeaf = SIZE_MAX;

  struct Operand {
    Value<T> value;
    size_t node;        // whose head, fold or up(n) it is
    size_t record;      // that made it, or kLeaf for a head or a word
    bool is_prepared;   // a root's up(n) never has to be
    bool has_gradient;  // something that it depends on wants one
  };
  using Left = Operand;
  using Right = Operand;

  struct Record {
    Operand left, right;
    bool closes;
    Pin s;         // only if the terms are wanted
    Pin gradient;  // of the prefix or of up(n), for the adjoint to fill in
  };

  Tape(const SharedPass<Algebra>& call, Leaves<Algebra>& leaves, Scratch& scratch,
       WorkerContext& worker, bool records)
      : call_(call),
        algebra_(call.algebra),
        weights_(call.supplied.weights),
        leaves_(leaves),
        scratch_(scratch),
        worker_(worker),
        recording_(records),
        summing_(!records || call.settings.normalize),
        total_(call.settings.dim, algebra_.padded_length()) {}

  void run(size_t r) {
    first_root_ = call_.forest.starts[r];
    Recursion(*this).run(call_.forest, r);
  }

  // The sum D, in the algebra's units. A recording has it only if the output is normalised.
  RowSum<T>& total() { return total_; }
  std::vector<Record>& records() { return records_; }

  Left head(Node at) {
    const size_t node = at.index;
    return {leaves_.head(node), node, kLeaf, true, call_.wanted.terms || is_learned(node)};
  }

  Right word(Node at) {
    const size_t node = at.index;
    const bool wanted =
        call_.word_row(node) == kNoRow ? is_learned(node) : bool(call_.wanted.words);
    Right up{leaves_.word(node), node, kLeaf, true, wanted};
    up.value.magnitude.scale = up.value.magnitude.scale * weights_.word;
    return up;
  }

  Left extend(Left left, Right right) {
    Pin prefix = multiply(left, right);
    return record(std::move(left), std::move(right), false, std::move(prefix));
  }

  Right close(Left left, Right right, Node at) {
    if (at.index == first_root_ && !summing_ &&
        !call_.wanted.terms) {  // nothing reads the root's s(n)
      prepare(kLeft, left);
      prepare(kRight, right);
      return record(std::move(left), std::move(right), true, scratch_.take());
    }
    const Value<T> x = leaves_.x(at.index);
    if (summing_ && weights_.lone > 0)
      total_.add({x.magnitude.scale * weights_.lone}, x.factor.data);
    if (Pin up = close_in_one_pass(left, right, x)) {
      return record(std::move(left), std::move(right), true, std::move(up));
    }
    Pin s = multiply(left, right);
    s->magnitude.scale = s->magnitude.scale * weights_.node;
    if (summing_) total_.add(s->magnitude, s.data<T>());
    const ScaledSum mixed(s->magnitude, x.magnitude.scale * weights_.stop);
    const T* product = s.data<T>();
    Pin up = call_.wanted.terms ? scratch_.take() : std::move(s);
    loops_.combine(up.data<T>(), T(mixed.of_s), product, T(mixed.of_x), x.factor.data,
                   algebra_.length());
    up->magnitude = {mixed.scale};
    return record(std::move(left), std::move(right), true, std::move(up), std::move(s));
  }

 private:
  bool is_learned(size_t node) const {
    return call_.wanted.labels && call_.label_row(node) != kNoRow;
  }

  void prepare(Side side, const Operand& operand) {
    if (operand.is_prepared) return;
    algebra_.prepare(side, operand.value.pin.template data<T>(), leaves_.work());
  }

  Pin multiply(const Left& left, const Right& right) {
    worker_.tick(Algebra::kCostPerCoordinate * algebra_.padded_length() + 256);
    prepare(kLeft, left);
    prepare(kRight, right);
    const ScaledProduct product(left.value.magnitude, right.value.magnitude);
    Pin out = scratch_.take();
    out->magnitude = {product.scale, algebra_.bind(left.value.factor, right.value.factor,
                                                   product.gain, out.data<T>(), leaves_.work())};
    return out;
  }

  // A product of few large bins can fall far short of its expected size. Where that size would push
  // other terms out of range, this gives nothing, and the product is measured before it is used.
  Pin close_in_one_pass(const Left& left, const Right& right, const Value<T>& x) {
    if constexpr (Algebra::kClosesInOnePass) {
      const ScaledProduct product(left.value.magnitude, right.value.magnitude);
      const Magnitude expected{product.scale * weights_.node};
      const ExtendedFloat stop = x.magnitude.scale * weights_.stop;
      const bool dwarfs_x = !stop.is_zero() && (expected.scale / stop).value() > 0x1p20;
      if (call_.wanted.terms || dwarfs_x || total_.would_rescale(expected)) return {};
      worker_.tick(Algebra::kCostPerCoordinate * algebra_.padded_length() + 256);
      const ScaledSum mixed(expected, stop);
      const double to_total = summing_ ? product.gain * total_.admit(expected) : 0;
      Pin up = scratch_.take();
      up->magnitude = {mixed.scale, algebra_.close(left.value.factor, right.value.factor,
                                                   product.gain * mixed.of_s, x.factor.data,
                                                   mixed.of_x, summing_ ? total_.data() : nullptr,
                                                   to_total, up.data<T>(), leaves_.work())};
      return up;
    } else {
      return {};
    }
  }

  Operand record(Left left, Right right, bool closes, Pin result, Pin s = {}) {
    Operand made{Value<T>(std::move(result)), left.node, records_.size(), false,
                 left.has_gradient || right.has_gradient};
    if (recording_) {
      records_.push_back({std::move(left), std::move(right), closes, std::move(s), {}});
    }
    return made;
  }

  const Loops<T>& loops_ = loops<T>();
  const SharedPass<Algebra>& call_;
  const Algebra& algebra_;
  const Weights& weights_;
  Leaves<Algebra>& leaves_;
  Scratch& scratch_;
  WorkerContext& worker_;
  bool recording_, summing_;
  RowSum<T> total_;
  size_t first_root_ = 0;
  std::vector<Record> records_;
};

}  // namespace dtk::cpu
