// The adjoint of the recursion. With G the gradient of D, and g(·) that of any other vector:
//
//   g(s(n)) = G + g(up(n))
//   g(x(n)) = lone · G + stop · g(up(n)) + what flows back through head(n)
//
// and each product passes its gradient on to both operands. As in the forward pass, every gradient
// is held near unit size with its scale apart, and only the results have to fit the scalar type.
#pragma once

#include <map>

#include "cpu/tape.hpp"

namespace dtk::cpu {

// For each row of the table of labels, mirrored and at their true scale. What flows into a head is
// summed first, so that it passes through the separator once a batch.
struct LabelSum {
  Pin of_x, of_head;  // the second is not yet settled
};
using LabelSums = std::map<int64_t, LabelSum>;

// The data of a sum, which starts as zeros at its first use.
template <class T>
T* started(Pin& sum, Scratch& scratch, size_t length) {
  if (!sum) {
    sum = scratch.take();
    std::fill_n(sum.data<T>(), length, T(0));
  }
  return sum.data<T>();
}

// Writes `scale` times the mirrored gradient g in the caller's form. Returns whether it is finite.
template <class Algebra, class T>
bool write_gradient(const SharedPass<Algebra>& call, ExtendedFloat scale, const T* g, T* work,
                    T* out) {
  call.algebra.mirror(g, work);
  scale_by(out, scale / call.algebra.unit(), work, call.settings.dim);
  return bool(norm_of(out, call.settings.dim));
}

template <class Algebra, class T = typename Algebra::Scalar>
class Adjoint {
 public:
  using Recorded = typename Tape<Algebra>::Recorded;

  Adjoint(const SharedPass<Algebra>& call, Scratch& scratch, WorkerContext& worker, LabelSums& sums,
          typename Leaves<Algebra>::LearnedLabels learned)
      : call_(call),
        algebra_(call.algebra),
        weights_(call.supplied.weights),
        scratch_(scratch),
        worker_(worker),
        sums_(sums),
        leaves_(call, scratch, std::move(learned)),
        tape_(call, leaves_, scratch, worker),
        of_total_(scratch.take()),
        spare_(scratch.take()) {}

  Recorded compute_again(size_t r) {
    const Gradients<T>& wanted = call_.wanted;
    return tape_.record(r, {bool(wanted.labels), bool(wanted.words), bool(wanted.terms)}, false);
  }

  void run(Recorded row, size_t r, const T* directions) {
    row_ = std::move(row);
    start(leaves_.load(directions, int64_t(r)));
    for (auto& records = row_.records; !records.empty(); records.pop_back()) undo(records.back());
    finite_ &= !leaves_.met_non_finite();
  }

  bool is_finite() const { return finite_; }

 private:
  using Operand = typename Tape<Algebra>::Operand;
  using Record = typename Tape<Algebra>::Record;

  // G, from the gradient g of the output.
  void start(const Pin& g) {
    ExtendedFloat scale = g->magnitude.scale * algebra_.unit();
    if (call_.settings.normalize) {
      const size_t dim = call_.settings.dim;
      const T* unit_vector = row_.unit_vector.template data<T>();
      const T along = call_.wanted.holds_norm ? 0 : T(loops_.dot(g.data<T>(), unit_vector, dim));
      loops_.combine(g.data<T>(), 1, g.data<T>(), -along, unit_vector, dim);
      scale = row_.norm.is_zero() ? 0 : scale / row_.norm;
    } else {
      scale = scale * weights_.scale * algebra_.unit();
    }
    algebra_.mirror(g.data<T>(), of_total_.data<T>());
    of_total_->magnitude = {scale};
  }

  void undo(Record& record) {
    Operand &left = record.left, &right = record.right;
    if (!left.has_gradient && !right.has_gradient) return;
    worker_.tick(2 * Algebra::kCostPerCoordinate * algebra_.padded_length() + 256);
    Pullback<T> pull{};
    const Magnitude magnitude =
        record.closes ? undo_close(record, pull) : record.gradient->magnitude;
    pull.g = record.gradient.template data<T>();
    if (row_.records.size() > 1) {
      const Record& next = row_.records.end()[-2];
      pull.upcoming[0] = next.left.value.factor.data;
      pull.upcoming[1] = next.right.value.factor.data;
    }

    const ScaledProduct to_left(magnitude, right.value.magnitude),
        to_right(magnitude, left.value.magnitude);
    if (left.value.factor.is_head) {
      if (LabelSum* sum = sum_for(left.node)) pull.of_left = started(sum->of_head);
      pull.left_gain = narrow<T>(to_left.scale * to_left.gain);
    } else if (left.has_gradient) {
      pull.of_left = left.value.pin.template data<T>();
      pull.left_gain = T(to_left.gain);
    }
    if (right.has_gradient) pull.of_right = right.value.pin.template data<T>();
    pull.right_gain = T(to_right.gain);
    if (!pull.of_left && !pull.of_right) return;

    const Norms norms = algebra_.pull(left.value.factor, right.value.factor, pull, leaves_.work(),
                                      spare_.data<T>());
    if (pull.of_left && !left.value.factor.is_head) pass_on(left, {to_left.scale, norms.left});
    if (pull.of_right) pass_on(right, {to_right.scale, norms.right});
  }

  // Sets up the gradient of the fold's last product, and returns its size.
  Magnitude undo_close(Record& record, Pullback<T>& pull) {
    const size_t node = record.left.node;
    Pin& g = record.gradient;  // of up(n), which is zero at a root
    if (!g) {
      started(g);
      g->magnitude = {0, 0};
    }
    if (call_.wanted.terms) measure(node, g, record.s);
    if (LabelSum* sum = sum_for(node)) {
      pull.x_sum = started(sum->of_x);
      pull.to_x_sum = narrow<T>(g->magnitude.scale * weights_.stop);
      if (weights_.lone > 0) add(sum->of_x, of_total_->magnitude.scale * weights_.lone, of_total_);
    }
    const ScaledSum mixed(g->magnitude, of_total_->magnitude.scale);
    pull.extra = of_total_.data<T>();
    pull.of_g = T(mixed.of_s);
    pull.of_extra = T(mixed.of_x);
    return {mixed.scale * weights_.node};
  }

  // The operand's own array now holds its gradient.
  void pass_on(Operand& to, const Magnitude& magnitude) {
    Pin& g = to.value.pin;
    g->magnitude = magnitude;
    if (to.record != Tape<Algebra>::kLeaf) {
      row_.records[to.record].gradient = std::move(g);
    } else if (const int64_t row = call_.word_row(to.node); row != kNoRow) {
      finite_ &= write_gradient(call_, magnitude.scale * weights_.word, g.data<T>(), leaves_.work(),
                                call_.wanted.words + size_t(row) * call_.settings.dim);
    } else {
      add(sum_for(to.node)->of_x, magnitude.scale * weights_.word, g);
    }
  }

  LabelSum* sum_for(size_t node) {
    const int64_t row = call_.label_row(node);
    return call_.wanted.labels && row != kNoRow ? &sums_[row] : nullptr;
  }

  T* started(Pin& sum) { return cpu::started<T>(sum, scratch_, algebra_.padded_length()); }

  void add(Pin& sum, ExtendedFloat scale, const Pin& x) {
    T* data = started(sum);
    loops_.combine(data, 1, data, narrow<T>(scale), x.data<T>(), algebra_.length());
  }

  double dot(const Pin& g, ExtendedFloat scale, const T* x) {
    const double product = algebra_.dot(g.data<T>(), x, spare_.data<T>());
    const double result =
        std::copysign((g->magnitude.scale * scale * std::abs(product)).value(), product);
    finite_ &= std::isfinite(result);
    return result;
  }

  void measure(size_t node, const Pin& of_up, const Pin& s) {
    const Value<T> x = leaves_.x(node);
    Terms& terms = call_.wanted.terms[node];
    terms.node = dot(of_up, s->magnitude.scale, s.data<T>()) +
                 dot(of_total_, s->magnitude.scale, s.data<T>());
    terms.stop = dot(of_up, x.magnitude.scale * weights_.stop, x.factor.data);
    if (weights_.lone > 0)
      terms.lone = dot(of_total_, x.magnitude.scale * weights_.lone, x.factor.data);
    // A word is in just those fragments that expand its parent.
    const auto& sizes = call_.forest.sizes;
    for (size_t child = node + 1; child < node + sizes[node]; child += sizes[child]) {
      if (sizes[child] == 1) call_.wanted.terms[child].word = terms.node;
    }
  }

  const Loops<T>& loops_ = loops<T>();
  const SharedPass<Algebra>& call_;
  const Algebra& algebra_;
  const Weights& weights_;
  Scratch& scratch_;
  WorkerContext& worker_;
  LabelSums& sums_;
  Leaves<Algebra> leaves_;
  Tape<Algebra> tape_;
  Recorded row_;
  Pin of_total_, spare_;
  bool finite_ = true;
};

}  // namespace dtk::cpu
