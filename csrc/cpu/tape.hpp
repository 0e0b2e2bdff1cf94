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

  // A row as the adjoint needs it.
  struct Recorded {
    std::vector<Record> records;
    // Only if the output is normalised: D's direction, and its norm in the algebra's units.
    Pin unit_vector;
    ExtendedFloat norm;
  };

  Tape(const SharedPass<Algebra>& call, Leaves<Algebra>& leaves, Scratch& scratch,
       WorkerContext& worker)
      : call_(call),
        algebra_(call.algebra),
        weights_(call.supplied.weights),
        leaves_(leaves),
        scratch_(scratch),
        worker_(worker),
        total_(call.settings.dim, algebra_.padded_length()) {}

  // Both leave the sum D in total(), in the algebra's units. The second does so only if `sums`.
  void run(size_t r) { walk(r, {}, false, true); }
  Recorded record(size_t r, Wants wants, bool sums) {
    const bool normalizes = call_.settings.normalize;
    records_.reserve(call_.forest.row(r).nodes);
    walk(r, wants, true, sums || normalizes);
    Recorded row{std::exchange(records_, {}), {}, 0};
    if (normalizes) {
      row.unit_vector = scratch_.take();
      row.norm = total_.write_direction(row.unit_vector.template data<T>());
      if (!sums) total_.clear();
    }
    return row;
  }
  RowSum<T>& total() { return total_; }

  Left head(Node at) {
    const size_t node = at.index;
    return {leaves_.head(node, recording_), node, kLeaf, true, wants_.terms || is_learned(node)};
  }

  Right word(Node at) {
    const size_t node = at.index;
    const bool wanted = call_.word_row(node) == kNoRow ? is_learned(node) : wants_.words;
    Right up{leaves_.word(node), node, kLeaf, true, wanted};
    up.value.magnitude.scale = up.value.magnitude.scale * weights_.word;
    return up;
  }

  Left extend(Left left, Right right) {
    Pin prefix = multiply(left, right);
    return note(std::move(left), std::move(right), false, std::move(prefix));
  }

  Right close(Left left, Right right, Node at) {
    if (at.is_root && !summing_ && !wants_.terms) {  // nothing reads the root's s(n)
      prepare(kLeft, left);
      prepare(kRight, right);
      return note(std::move(left), std::move(right), true, scratch_.take());
    }
    const Value<T> x = leaves_.x(at.index);
    if (summing_ && weights_.lone > 0)
      total_.add({x.magnitude.scale * weights_.lone}, x.factor.data);
    if (Pin up = close_in_one_pass(left, right, x)) {
      return note(std::move(left), std::move(right), true, std::move(up));
    }
    Pin s = multiply(left, right);
    s->magnitude.scale = s->magnitude.scale * weights_.node;
    if (summing_) total_.add(s->magnitude, s.data<T>());
    const ScaledSum mixed(s->magnitude, x.magnitude.scale * weights_.stop);
    const T* product = s.data<T>();
    Pin up = wants_.terms ? scratch_.take() : std::move(s);
    loops_.combine(up.data<T>(), T(mixed.of_s), product, T(mixed.of_x), x.factor.data,
                   algebra_.length());
    up->magnitude = {mixed.scale};
    return note(std::move(left), std::move(right), true, std::move(up), std::move(s));
  }

 private:
  void walk(size_t r, Wants wants, bool records, bool sums) {
    wants_ = wants;
    recording_ = records;
    summing_ = sums;
    Recursion(*this).run(call_.forest, r);
  }

  bool is_learned(size_t node) const { return wants_.labels && call_.label_row(node) != kNoRow; }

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
      if (wants_.terms || dwarfs_x || total_.would_rescale(expected)) return {};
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

  Operand note(Left left, Right right, bool closes, Pin result, Pin s = {}) {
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
  Wants wants_{};
  bool recording_ = false, summing_ = true;
  RowSum<T> total_;
  std::vector<Record> records_;
};

}  // namespace dtk::cpu
