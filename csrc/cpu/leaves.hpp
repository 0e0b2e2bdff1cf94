// The vectors that the tape starts from: x(n), head(n) and the words, hashed, supplied or
// projected.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "cpu/algebras.hpp"
#include "cpu/cache.hpp"
#include "cpu/projection.hpp"
#include "cpu/reuse.hpp"
#include "differentiable.hpp"

namespace dtk::cpu {

// What the threads of one call share.
template <class Algebra, class T = typename Algebra::Scalar>
struct SharedPass {
  const Settings& settings;
  const Algebra& algebra;
  Cache& cache;  // hashed and projected vectors, with no weights, so it lasts from call to call
  const Forest& forest;
  const Supplied<T>& supplied;
  Gradients<T> wanted;
  std::vector<uint64_t> keys = label_keys(settings, forest.vocabulary);

  int64_t label_row(size_t node) const {
    return supplied.labels ? supplied.label_rows[forest.labels[node]] : kNoRow;
  }
  int64_t word_row(size_t node) const {
    return supplied.word_rows ? supplied.word_rows[node] : kNoRow;
  }
};

// A vector or an operand, with the pin on its data if it needs one.
template <class T>
struct Value {
  Value() = default;
  explicit Value(const Slot& slot)
      : factor{static_cast<const T*>(slot.data)}, magnitude(slot.magnitude) {}
  explicit Value(Pin held) : Value(*held) { pin = std::move(held); }

  Factor<T> factor;
  Magnitude magnitude;
  Pin pin;
};

// One thread's. A node is an index into the whole forest.
template <class Algebra, class T = typename Algebra::Scalar>
class Leaves {
 public:
  struct Learned {
    Pin x, head;
  };
  using LearnedLabels = std::unordered_map<int64_t, Learned>;  // by row of the table

  Leaves(const SharedPass<Algebra>& call, Scratch& scratch, LearnedLabels learned = {})
      : call_(call),
        algebra_(call.algebra),
        scratch_(scratch),
        work_(scratch.take()),
        learned_(std::move(learned)) {}

  // Values of learned labels hold no pins, so whoever keeps such values must keep these.
  LearnedLabels take_learned() { return std::move(learned_); }

  Value<T> x(size_t node) {
    if (const int64_t row = call_.label_row(node); row != kNoRow) return Value<T>(*learned(row).x);
    const uint64_t key = key_of(node);
    return hashed(Derivation::kLabel, node, &frequent_x_, [&](const Pin& out) { draw(key, out); });
  }

  // As a left operand. One that is recorded may outlive this object.
  Value<T> head(size_t node, bool is_recorded) {
    const int64_t row = call_.label_row(node);
    const auto make = [&](const Pin& out) {
      const Pin x = scratch_.take();
      draw(key_of(node), x);
      make_head(x, out);
    };
    auto head = row != kNoRow ? Value<T>(*learned(row).head)
                              : hashed(Derivation::kHead, node,
                                       is_recorded ? nullptr : &frequent_heads_, make);
    head.factor.is_head = true;
    return head;
  }

  // x(n) as a right operand.
  Value<T> word(size_t node) {
    const int64_t word_row = call_.word_row(node), label_row = call_.label_row(node);
    if (word_row == kNoRow && label_row == kNoRow) return hashed_word(key_of(node));
    if (word_row != kNoRow && call_.supplied.projection) return Value<T>(projected(word_row, true));
    Pin x = word_row != kNoRow ? load(call_.supplied.words, word_row)
                               : load(call_.supplied.labels, label_row);
    algebra_.prepare(kRight, x.data<T>(), work());
    return Value<T>(std::move(x));
  }

  Value<T> separator() { return hashed_word(separator_key(call_.settings)); }

  // A row of the caller's. One that is not finite counts as zeros, and is remembered.
  Pin load(const T* table, int64_t row) {
    Pin out = scratch_.take();
    copy_in(table + size_t(row) * call_.settings.dim, out);
    return out;
  }

  // A pretrained word's vector, plain or as a right operand. It may be shared, so it is read-only.
  Pin projected(int64_t row, bool as_operand) {
    const Projection& projection = *call_.supplied.projection;
    const Key key = derive(as_operand ? Derivation::kWord : Derivation::kLabel,
                           {uint64_t(row), uint64_t(row)}, {projection.serial(), 1});
    Pin word = call_.cache.get(key, true, scratch_, [&](const Pin& out) {
      projection.project(size_t(row), work());
      copy_in(work(), out);
      if (as_operand) algebra_.prepare(kRight, out.data<T>(), work());
    });
    // Most cached words have left the processor's caches, and come back fastest all at once.
    for (size_t i = 0; i < algebra_.padded_length(); i += padded<T>(1)) {
      __builtin_prefetch(word.data<T>() + i);
    }
    return word;
  }

  // Since the last time that it was asked.
  bool met_non_finite() { return std::exchange(met_non_finite_, false); }

  T* work() const { return work_.data<T>(); }

 private:
  uint64_t key_of(size_t node) const { return call_.keys[call_.forest.labels[node]]; }

  void copy_in(const T* x, const Pin& out) {
    const size_t dim = call_.settings.dim;
    const std::optional<ExtendedFloat> norm = norm_of(x, dim);
    met_non_finite_ |= !norm;
    const bool zero = !norm || norm->is_zero();
    if (!zero) scale_by(out.data<T>(), ExtendedFloat(1 / algebra_.unit()) / *norm, x, dim);
    std::fill(out.data<T>() + (zero ? 0 : dim), out.data<T>() + algebra_.padded_length(), T(0));
    out->magnitude = {zero ? 0 : *norm};
  }

  template <class Compute>
  Value<T> hashed(Derivation step, size_t node, FrequentLabels* frequent, Compute compute) {
    const auto fetch = [&] {
      return call_.cache.get(derive(step, key_of(node)), true, scratch_, compute);
    };
    if (!frequent) return Value<T>(fetch());
    Held held = frequent->get(call_.forest.labels[node], fetch);
    return held.pin ? Value<T>(std::move(held.pin)) : Value<T>(*held.slot);
  }

  void draw(uint64_t key, const Pin& out) {
    algebra_.draw(key, out.data<T>(), work());
    out->magnitude = {};
  }

  Value<T> hashed_word(uint64_t key) {
    if constexpr (Algebra::kDrawsWords) {
      Value<T> drawn;
      drawn.factor.key = key;
      return drawn;
    } else {
      const auto make = [&](const Pin& out) {
        draw(key, out);
        algebra_.prepare(kRight, out.data<T>(), work());
      };
      return Value<T>(call_.cache.get(derive(Derivation::kWord, key), true, scratch_, make));
    }
  }

  // It destroys x.
  void make_head(const Pin& x, const Pin& out) {
    const Value<T> right = separator();
    algebra_.prepare(kLeft, x.data<T>(), work());
    out->magnitude = {x->magnitude.scale,
                      algebra_.bind({x.data<T>()}, right.factor, 1, out.data<T>(), work())};
    algebra_.prepare_head(out.data<T>(), work());
  }

  const Learned& learned(int64_t row) {
    Learned& found = learned_[row];
    if (!found.x) {
      found = {load(call_.supplied.labels, row), scratch_.take()};
      const Pin copy = scratch_.take();
      std::copy_n(found.x.template data<T>(), algebra_.padded_length(), copy.data<T>());
      copy->magnitude = found.x->magnitude;
      make_head(copy, found.head);
    }
    return found;
  }

  const SharedPass<Algebra>& call_;
  const Algebra& algebra_;
  Scratch& scratch_;
  Pin work_;
  LearnedLabels learned_;
  FrequentLabels frequent_x_, frequent_heads_;
  bool met_non_finite_ = false;
};

}  // namespace dtk::cpu
