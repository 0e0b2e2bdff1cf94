// Runs plans on one thread, in the order of their operations.
//
// As on the tape, each value is held near unit size with its scale apart. It gives back its memory
// when its last reader has run.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "cpu/adjoint.hpp"
#include "plan/plan.hpp"

namespace dtk::cpu {

template <class Algebra, class T = typename Algebra::Scalar>
class PlanRunner {
 public:
  // What the plan reads and writes beside the tables of `call`.
  struct Tables {
    T* out;
    RowMeasure* measures;
    const T* directions;
    LabelSums* of_labels;
  };

  PlanRunner(const SharedPass<Algebra>& call, Tables tables, Scratch& scratch,
             WorkerContext& worker)
      : call_(call),
        algebra_(call.algebra),
        dim_(call.settings.dim),
        tables_(tables),
        scratch_(scratch),
        worker_(worker),
        leaves_(call, scratch),
        total_(dim_, algebra_.padded_length()) {}

  // For a plan of one row. Returns the base 10 logarithm of the output's norm if T cannot hold the
  // output, and NaN if a supplied vector or a gradient is not finite.
  std::optional<double> run(const plan::Plan& plan) {
    plan_ = &plan;
    values_.clear();
    values_.resize(plan.ops.size());
    for (const Op& op : plan.ops) {
      plan.for_each_input(op, [&](uint32_t input) { ++values_[input].readers; });
    }
    for (uint32_t id = 0; id < plan.ops.size(); ++id) {
      const Op& op = plan.ops[id];
      worker_.tick(Algebra::kCostPerCoordinate * algebra_.padded_length() + 256);
      run(op, values_[id]);
      plan.for_each_input(op, [&](uint32_t input) {
        if (--values_[input].readers == 0) values_[input].pin = {};
      });
    }
    for (const auto [dot, mark] : plan.derivatives) add_derivative(values_[dot], plan.marks[mark]);
    if (leaves_.met_non_finite()) failure_ = NAN;
    return std::exchange(failure_, std::nullopt);
  }

 private:
  using Op = plan::Op;
  using Kind = plan::Kind;
  using Sum = plan::Sum;
  using Term = plan::Term;

  // A vector, which may be another's. With no data and no signs, it is the hashed label
  // `label_key`.
  struct Vector {
    const T* data = nullptr;
    SignPair<T> signs{};  // only under the spectral method
    Magnitude magnitude;  // a dot's result is its scale
    Pin pin;
    uint64_t label_key = 0;
    // Labels and heads recur in every row, so they have a name in the cache.
    std::optional<Key> name;
    std::optional<LabelPair> factors;  // if it is the product of two hashed labels
    uint32_t readers = 0;

    bool is_label() const { return !data && !signs.first; }
    bool is_one_vector_of_signs() const { return !data && signs.of_second == 0; }
  };

  static void hold(Vector& vector, Pin pin) {
    vector.data = pin.data<T>();
    vector.magnitude = pin->magnitude;
    vector.pin = std::move(pin);
  }

  void run(const Op& op, Vector& result) {
    switch (op.kind) {
      case Kind::kLoad:
        return hold(result, load(op));
      case Kind::kProduct:
        return op.mode == plan::kBind ? bind(op, result) : hold(result, pull(op));
      case Kind::kSum:
        return store(op.a, result);
      case Kind::kProject:
        return hold(result, project(op));
      case Kind::kDot:
        result.magnitude.scale = dot(op);
        return;
      case Kind::kOutput:
        return output(op);
      case Kind::kAddTo:
        return add_to_table(op);
    }
  }

  Pin load(const Op& op) {
    const Supplied<T>& supplied = call_.supplied;
    const int64_t row = int64_t(op.row);
    if (op.table == plan::kDirections) return leaves_.load(tables_.directions, row);
    if (op.table == plan::kLabels) return leaves_.load(supplied.labels, row);
    return supplied.projection ? leaves_.projected(row, false) : leaves_.load(supplied.words, row);
  }

  // Sums

  Vector vector_of(const Term& term) {
    Vector vector;
    if (term.is_hashed()) {
      vector.label_key = plan_->label_keys[term.label()];
      vector.name = derive(Derivation::kLabel, vector.label_key);
    } else {
      const Vector& value = values_[term.value];
      vector.data = value.data;
      vector.signs = value.signs;
      vector.factors = value.factors;
      vector.magnitude = value.magnitude;
      vector.name = value.name;
    }
    vector.magnitude.scale = vector.magnitude.scale * term.weight;
    return vector;
  }

  // Gives a label its numbers, unless the algebra adds it up from its signs.
  void draw(Vector& vector) {
    if (vector.data || Algebra::kDrawsWords) return;
    vector.pin = call_.cache.get(*vector.name, true, scratch_, [&](const Pin& out) {
      algebra_.draw(vector.label_key, out.data<T>(), leaves_.work());
      out->magnitude = {};
    });
    vector.data = vector.pin.template data<T>();
  }

  Pin add_up(Sum sum) {
    for (const Term& term : plan_->terms_of(sum)) parts_.push_back(vector_of(term));
    return add_up_parts();
  }

  void store(Sum sum, Vector& result) {
    for (const Term& term : plan_->terms_of(sum)) parts_.push_back(vector_of(term));
    const bool is_pair = Algebra::kDrawsWords && parts_.size() == 2 &&
                         parts_[0].is_one_vector_of_signs() && parts_[1].is_one_vector_of_signs();
    if (!is_pair) return hold(result, add_up_parts());

    // Its readers add the two up as they go. Any slot has room for both.
    result.pin = scratch_.take();
    uint8_t *first = result.pin.template data<uint8_t>(), *second = first + sign_bytes(dim_);
    write_signs(parts_[0], first);
    write_signs(parts_[1], second);
    const ExtendedFloat a = parts_[0].magnitude.scale, b = parts_[1].magnitude.scale;
    const ExtendedFloat scale = sqrt(a * a + b * b);
    result.signs = {first, second, T((a / scale).value()), T((b / scale).value())};
    result.magnitude = {scale};
    parts_.clear();
  }

  void write_signs(const Vector& vector, uint8_t* out) const {
    if (vector.is_label()) return loops_.draw_signs(out, vector.label_key, sign_bytes(dim_));
    std::copy_n(vector.signs.first, sign_bytes(dim_), out);
  }

  // It empties parts_.
  Pin add_up_parts() {
    ExtendedFloat scale = 0;
    for (const Vector& part : parts_)
      scale = scale + abs(part.magnitude.scale) * part.magnitude.norm;
    addends_.clear();
    signs_.resize(std::max(signs_.size(), parts_.size() * sign_bytes(dim_)));
    uint8_t* drawn = signs_.data();
    for (Vector& part : parts_) {
      if (part.magnitude.norm == 0 || part.magnitude.scale.is_zero()) continue;
      draw(part);
      const T factor = T((part.magnitude.scale / scale).value());
      if (part.data) {
        addends_.push_back({part.data, nullptr, factor});
      } else if (part.is_label()) {
        write_signs(part, drawn);
        addends_.push_back({nullptr, drawn, factor});
        drawn += sign_bytes(dim_);
      } else {
        const auto [first, second, of_first, of_second] = part.signs;
        addends_.push_back({nullptr, first, factor * of_first});
        if (of_second != 0) addends_.push_back({nullptr, second, factor * of_second});
      }
    }
    Pin out = scratch_.take();
    const T squares = loops_.add_up(out.data<T>(), addends_.data(), addends_.size(), dim_);
    std::fill(out.data<T>() + dim_, out.data<T>() + algebra_.padded_length(), T(0));
    out->magnitude = {scale, std::sqrt(double(squares)) * algebra_.unit()};
    parts_.clear();
    return out;
  }

  // A single term needs no adding up, and a label may still have no data.
  Vector lazily(Sum sum) {
    if (sum.count == 1) return vector_of(plan_->terms[sum.first]);
    Vector vector;
    hold(vector, add_up(sum));
    return vector;
  }

  Vector with_data(Vector vector) {
    draw(vector);
    if (vector.data) return vector;
    parts_.push_back(std::move(vector));
    Vector drawn;
    hold(drawn, add_up_parts());
    return drawn;
  }

  Vector evaluate(Sum sum) { return with_data(lazily(sum)); }

  // Products

  // In the form that the algebra takes on that side.
  Vector as_operand(Vector vector, Side side) {
    if constexpr (Algebra::kDrawsWords) {
      return side == kRight ? std::move(vector) : with_data(std::move(vector));
    } else {
      const auto transform = [&](const Pin& out) {
        draw(vector);
        algebra_.transform(side, vector.data, out.data<T>(), leaves_.work());
      };
      const Derivation step = side == kLeft ? Derivation::kExtend : Derivation::kUp;
      vector.pin = call_.cache.get(derive(step, vector.name.value_or(Key{})), bool(vector.name),
                                   scratch_, transform);
      vector.data = vector.pin.template data<T>();
      return vector;
    }
  }

  static Factor<T> factor_of(const Vector& operand) {
    return {operand.data, operand.label_key, false, operand.signs};
  }

  void bind(const Op& op, Vector& result) {
    Vector left = lazily(op.a), right = lazily(op.b);
    if constexpr (Algebra::kDrawsWords) {
      if (left.factors && right.is_label()) return bind_on_bits(left, right, result);
    }
    const bool of_labels = left.is_label() && right.is_label();
    if (of_labels) {
      result.name = derive(Derivation::kClose, *left.name, *right.name);
      result.factors = {left.label_key, right.label_key};
    }
    const ExtendedFloat scale = std::exchange(left.magnitude.scale, 1) *  //
                                std::exchange(right.magnitude.scale, 1);
    const auto multiply = [&](const Pin& out) {
      const Vector u = as_operand(std::move(left), kLeft), v = as_operand(std::move(right), kRight);
      const ScaledProduct product(u.magnitude, v.magnitude);
      out->magnitude = {product.scale, algebra_.bind_fresh(factor_of(u), factor_of(v), product.gain,
                                                           out.data<T>(), leaves_.work())};
    };
    hold(result, call_.cache.get(result.name.value_or(Key{}), of_labels, scratch_, multiply));
    result.magnitude.scale = result.magnitude.scale * scale;
  }

  void bind_on_bits(const Vector& left, const Vector& right, Vector& result) {
    if (!sign_products_) sign_products_.emplace(algebra_.sign_products());
    result.pin = scratch_.take();
    uint8_t* signs = result.pin.template data<uint8_t>();
    sign_products_->multiply(*left.factors, right.label_key, signs);
    result.signs = {signs, signs, 1, 0};
    result.magnitude = {left.magnitude.scale * right.magnitude.scale};
  }

  // The algebra's gradients are mirrored, and a plan's are not.
  Pin pull(const Op& op) {
    const bool to_left = op.mode == plan::kPullLeft;
    Vector other = lazily(op.b);
    if (other.signs.first) other = with_data(std::move(other));
    other = as_operand(std::move(other), to_left ? kRight : kLeft);
    const Vector g = evaluate(op.a);
    const ScaledProduct product(g.magnitude, other.magnitude);
    Pin out = scratch_.take();
    const Pin mirrored = scratch_.take(), spare = scratch_.take();
    algebra_.mirror(g.data, out.data<T>());
    Pullback<T> pull{};
    pull.g = out.data<T>();
    (to_left ? pull.of_left : pull.of_right) = mirrored.data<T>();
    pull.left_gain = pull.right_gain = T(product.gain);
    const Factor<T> known = factor_of(other), unused{g.data};
    const Norms norms = algebra_.pull(to_left ? unused : known, to_left ? known : unused, pull,
                                      leaves_.work(), spare.data<T>());
    algebra_.mirror(mirrored.data<T>(), out.data<T>());
    out->magnitude = {product.scale, to_left ? norms.left : norms.right};
    return out;
  }

  // Dots, and the ways out

  ExtendedFloat dot(const Op& op) {
    const Vector a = evaluate(op.a), b = evaluate(op.b);
    const double of_data = loops_.dot(a.data, b.data, dim_) * algebra_.unit() * algebra_.unit();
    return a.magnitude.scale * b.magnitude.scale * of_data;
  }

  Pin project(const Op& op) {
    const ExtendedFloat squares = values_[op.dots[1]].magnitude.scale;
    if (squares.is_zero()) return add_up_parts();
    const ExtendedFloat along =
        op.dots[0] == plan::kNone ? 0 : values_[op.dots[0]].magnitude.scale / squares;
    Vector a = lazily(op.a), b = lazily(op.b);
    a.magnitude.scale = a.magnitude.scale / sqrt(squares);
    b.magnitude.scale = b.magnitude.scale / sqrt(squares) * along * -1;
    parts_.push_back(std::move(a));
    parts_.push_back(std::move(b));
    return add_up_parts();
  }

  void output(const Op& op) {
    const Vector total = evaluate(op.a);
    total_.add(total.magnitude, total.data);
    failure_ = total_.finish(algebra_.unit(), call_.settings.normalize, tables_.out + op.row * dim_,
                             tables_.measures ? tables_.measures + op.row : nullptr);
  }

  void add_to_table(const Op& op) {
    const Vector g = evaluate(op.a);
    const ExtendedFloat scale = g.magnitude.scale * algebra_.unit();
    if (op.table == plan::kOfWords) {  // no other node has this row
      T* row = call_.wanted.words + op.row * dim_;
      scale_by(row, scale, g.data, dim_);
      if (!norm_of(row, dim_)) failure_ = NAN;
      return;
    }
    const Pin mirrored = scratch_.take();
    algebra_.mirror(g.data, mirrored.data<T>());
    T* sum =
        started<T>((*tables_.of_labels)[int64_t(op.row)].of_x, scratch_, algebra_.padded_length());
    loops_.combine(sum, 1, sum, narrow<T>(scale * algebra_.unit()), mirrored.data<T>(), dim_);
  }

  void add_derivative(const Vector& dot, const plan::Mark& mark) {
    constexpr double Terms::* kFields[] = {&Terms::node, &Terms::stop, &Terms::word, &Terms::lone};
    double& sum = call_.wanted.terms[mark.node].*kFields[size_t(mark.weight)];
    sum += dot.magnitude.scale.value();
    if (!std::isfinite(sum)) failure_ = NAN;
  }

  const Loops<T>& loops_ = loops<T>();
  const SharedPass<Algebra>& call_;
  const Algebra& algebra_;
  const size_t dim_;
  const Tables tables_;
  Scratch& scratch_;
  WorkerContext& worker_;
  Leaves<Algebra> leaves_;
  RowSum<T> total_;
  std::optional<SignProducts> sign_products_;

  const plan::Plan* plan_ = nullptr;
  std::vector<Vector> values_;  // one an operation
  std::optional<double> failure_;
  // Working memory for sums.
  std::vector<Vector> parts_;
  std::vector<Addend<T>> addends_;
  std::vector<uint8_t> signs_;
};

}  // namespace dtk::cpu
