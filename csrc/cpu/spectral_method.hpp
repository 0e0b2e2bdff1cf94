// The spectral method as a binding for Recursion. docs/maths.md defines it.
//
// Vectors are held at √dim times the output's scale, so that a label is a vector of 1 and -1, a
// Magnitude's norm is a root mean square, and u ⊗ v is the product of the shuffled bins over √2.
//
// A label, and s(n) of a tag above one word, are vectors of signs. That is a third of all bindings
// in a treebank, and they are done on bits.
#pragma once

#include <cmath>
#include <vector>

#include "cpu/block_tables.hpp"
#include "cpu/cache.hpp"
#include "cpu/loops.hpp"
#include "cpu/scaling.hpp"
#include "encoder.hpp"
#include "recursion.hpp"
#include "shuffles.hpp"

namespace dtk::cpu {

template <class T>
class SpectralMethod {
 public:
  using Scalar = T;
  static constexpr size_t kCostPerCoordinate = 1;

  explicit SpectralMethod(const Settings& settings)
      : settings_(settings),
        blocks_(blocks_with_spare(settings.dim)),
        padded_length_(blocks_ * kBlockReals),
        sign_bytes_(sign_bytes(settings.dim)),
        tables_{BlockTables(bin_shuffle(settings.dim, settings.seed, kLeft)),
                BlockTables(bin_shuffle(settings.dim, settings.seed, kRight))},
        separator_(sign_bytes_),
        shuffled_separator_(sign_bytes_),
        heads_(head_bytes(), settings.cache_bytes) {
    loops<T>().draw_signs(separator_.data(), separator_key(settings), sign_bytes_);
    std::vector<uint8_t> once(sign_bytes_);
    loops<T>().shuffle_signs(once.data(), separator_.data(), shuffle(kRight), sign_bytes_);
    loops<T>().shuffle_signs(shuffled_separator_.data(), once.data(), shuffle(kLeft), sign_bytes_);
  }

  // A binding costs less than fetching its result from memory would, so only heads are cached.
  void look_ahead(const Forest&, size_t, size_t, const std::vector<uint64_t>&) {}

  class Binding;

 private:
  BlockShuffle shuffle(Side side) const { return tables_[side].view(); }

  // A head's slot holds head(n) shuffled as a left operand; the signs of x(n); and those signs
  // shuffled twice, as they are in that operand.
  size_t head_bytes() const { return padded_length_ * sizeof(T) + 2 * sign_bytes_; }

  Settings settings_;
  size_t blocks_, padded_length_, sign_bytes_;
  BlockTables tables_[2];
  std::vector<uint8_t> separator_, shuffled_separator_;  // the second as it is in a shuffled head
  Cache heads_;
};

template <class T>
class SpectralMethod<T>::Binding {
 public:
  struct Left {
    const Slot* head;
    Pin head_pin;  // unless this binding pins the head for its whole life
    Pin prefix;    // none at the start of a fold
  };
  struct Right {
    enum Kind { kWord, kTaggedWord, kDense } kind;
    uint32_t label;
    Pin held;  // nothing for a word; the signs of s(n) and of x(n) for a tagged word
  };

  Binding(SpectralMethod& method, const std::vector<uint64_t>& label_keys, WorkerContext& worker)
      : method_(method),
        weights_(method.settings_.weights),
        label_keys_(label_keys),
        worker_(worker),
        bytes_(method.sign_bytes_),
        tagged_word_{ExtendedFloat(weights_.node) * weights_.word},
        tagged_up_(tagged_word_, weights_.stop),
        scratch_(method.head_bytes()),
        sign_scratch_(2 * bytes_),
        signs_(bytes_),
        waiting_(kMostWaiting * bytes_),
        total_(method.settings_.dim, method.padded_length_),
        known_heads_(label_keys.size()) {}

  Left head(Node node) {
    const uint32_t label = node.label;
    if (known_heads_[label]) return {known_heads_[label], {}, {}};
    const uint64_t key = label_keys_[label];
    Pin pin = method_.heads_.get({key, key}, true, scratch_,
                                 [&](const Pin& out) { make_head(key, out); });
    const Slot* slot = &*pin;
    if (!slot->is_shared() || pinned_heads_.size() == kPinnedHeads)
      return {slot, std::move(pin), {}};
    pinned_heads_.push_back(std::move(pin));
    known_heads_[label] = slot;
    return {slot, {}, {}};
  }

  Right word(Node node) { return {Right::kWord, node.label, {}}; }

  Left extend(Left left, Right right) {
    left.prefix = multiply(left, right);
    return left;
  }

  Right close(Left left, Right right, Node node) {
    const uint8_t* x = signs_of(*left.head);
    if (weights_.lone > 0) add_signs(total_.data(), total_.admit({weights_.lone}), x);
    if (!left.prefix && right.kind == Right::kWord) {
      return {Right::kTaggedWord, node.label, close_on_bits(x, right.label)};
    }
    const ScaledProduct product(magnitude_of(left), magnitude_of(right));
    const Magnitude expected{product.scale * weights_.node};
    const bool dwarfs_x = weights_.stop > 0 && (expected.scale / weights_.stop).value() > 0x1p20;
    if (dwarfs_x || total_.would_rescale(expected)) {
      return {Right::kDense, node.label, close_in_steps(multiply(left, right), x)};
    }
    const ScaledSum mixed(expected, weights_.stop);
    const double gain = product.gain * M_SQRT1_2;
    SpectralStep<T> step = operands(left, right);
    step.gain = T(gain * mixed.of_s);
    step.total = total_.data();
    step.to_total = T(gain * total_.admit(expected));
    step.x = x;
    step.of_x = T(mixed.of_x);
    return {Right::kDense, node.label, run(step, mixed.scale)};
  }

  std::optional<double> finish(T* out) {
    add_waiting();
    const Settings& settings = method_.settings_;
    return total_.finish(weights_.scale / std::sqrt(double(settings.dim)), settings.normalize, out);
  }

 private:
  // Enough for any tag set, and few enough to leave room in the cache when labels are words.
  static constexpr size_t kPinnedHeads = 256;
  // The s(n) of tagged words wait, so that one pass over the total adds many.
  static constexpr size_t kMostWaiting = 32;

  const uint8_t* signs_of(const Slot& head) const {
    return static_cast<const uint8_t*>(head.data) + method_.padded_length_ * sizeof(T);
  }
  static Magnitude magnitude_of(const Left& left) {
    return left.prefix ? left.prefix->magnitude : Magnitude{};
  }
  Magnitude magnitude_of(const Right& right) const {
    return right.held ? right.held->magnitude : Magnitude{weights_.word};
  }

  void add_signs(T* out, T factor, const uint8_t* signs, size_t count = 1) const {
    loops_.add_signs(out, factor, signs, count, bytes_, method_.blocks_);
  }
  void add_waiting() {
    if (waiting_count_ == 0) return;
    add_signs(total_.data(), total_.admit(tagged_word_), waiting_.get(),
              std::exchange(waiting_count_, 0));
  }

  const uint8_t* draw_word(uint32_t label) const {
    loops_.draw_signs(signs_.get(), label_keys_[label], bytes_);
    return signs_.get();
  }

  void make_head(uint64_t key, const Pin& out) {
    uint8_t* signs = out.data<uint8_t>() + method_.padded_length_ * sizeof(T);
    loops_.draw_signs(signs, key, bytes_);
    loops_.shuffle_signs(signs_.get(), signs, method_.shuffle(kLeft), bytes_);
    loops_.shuffle_signs(signs + bytes_, signs_.get(), method_.shuffle(kLeft), bytes_);

    const Pin x = scratch_.take();
    std::fill_n(x.data<T>(), method_.padded_length_, T(0));
    add_signs(x.data<T>(), 1, signs);
    // A head is zero in a spare block, and so is every product with it.
    std::fill(x.data<T>() + method_.settings_.dim, x.data<T>() + method_.padded_length_, T(0));
    SpectralStep<T> step = shuffles();
    step.left = x.data<T>();
    step.right_signs = {method_.separator_.data(), method_.separator_.data(), 1, 0};
    step.gain = T(M_SQRT1_2);
    const Pin head = run(step, 1);
    loops_.spectral_prepare(out.data<T>(), head.data<T>(), step.left_shuffle, step.blocks);
  }

  // `x` is the tag's signs, in its head's slot.
  Pin close_on_bits(const uint8_t* x, uint32_t word) {
    worker_.tick(method_.padded_length_ / 4 + 256);
    Pin up = sign_scratch_.take();
    uint8_t* s = up.data<uint8_t>();
    loops_.shuffle_signs(s, draw_word(word), method_.shuffle(kRight), bytes_);
    loops_.multiply_signs(s, x + bytes_, method_.shuffled_separator_.data(), s, bytes_);
    std::copy_n(x, bytes_, s + bytes_);
    up->magnitude = {tagged_up_.scale};

    if (waiting_count_ == 0)
      total_.admit(tagged_word_);  // the total's scale allows for them at once
    std::copy_n(s, bytes_, waiting_.get() + bytes_ * waiting_count_++);
    if (waiting_count_ == kMostWaiting) add_waiting();
    return up;
  }

  SpectralStep<T> shuffles() const {
    SpectralStep<T> step{};
    step.blocks = method_.blocks_;
    step.left_shuffle = method_.shuffle(kLeft);
    step.right_shuffle = method_.shuffle(kRight);
    return step;
  }

  SpectralStep<T> operands(const Left& left, const Right& right) {
    SpectralStep<T> step = shuffles();
    step.left_is_prepared = !left.prefix;
    step.left = static_cast<const T*>(left.prefix ? left.prefix->data : left.head->data);
    if (right.kind == Right::kDense) {
      step.right = right.held.template data<T>();
    } else if (right.kind == Right::kTaggedWord) {
      const uint8_t* s = right.held.template data<uint8_t>();
      step.right_signs = {s, s + bytes_, T(tagged_up_.of_s), T(tagged_up_.of_x)};
    } else {
      const uint8_t* x = draw_word(right.label);
      step.right_signs = {x, x, 1, 0};
    }
    return step;
  }

  Pin run(SpectralStep<T>& step, ExtendedFloat scale) {
    worker_.tick(method_.padded_length_ + 256);
    Pin out = scratch_.take();
    step.out = out.data<T>();
    out->magnitude = {scale,
                      std::sqrt(loops_.spectral_bind(step) / double(method_.padded_length_))};
    return out;
  }

  Pin multiply(const Left& left, const Right& right) {
    const ScaledProduct product(magnitude_of(left), magnitude_of(right));
    SpectralStep<T> step = operands(left, right);
    step.gain = T(product.gain * M_SQRT1_2);
    return run(step, product.scale);
  }

  // A product of few large bins can fall far short of its expected size, even to zero. Where that
  // size would push other terms out of range, the product is measured before it is used.
  Pin close_in_steps(Pin s, const uint8_t* x) {
    s->magnitude.scale = s->magnitude.scale * weights_.node;
    total_.add(s->magnitude, s.data<T>());
    const ScaledSum mixed(s->magnitude, weights_.stop);
    loops_.scale(s.data<T>(), T(mixed.of_s), s.data<T>(), method_.padded_length_);
    add_signs(s.data<T>(), T(mixed.of_x), x);
    s->magnitude = {mixed.scale};
    return s;
  }

  const Loops<T>& loops_ = loops<T>();
  SpectralMethod& method_;
  const Weights& weights_;
  const std::vector<uint64_t>& label_keys_;
  WorkerContext& worker_;
  size_t bytes_;           // of a vector of signs
  Magnitude tagged_word_;  // of its s(n)
  ScaledSum tagged_up_;
  Scratch scratch_, sign_scratch_;
  Buffer<uint8_t> signs_, waiting_;
  size_t waiting_count_ = 0;
  RowSum<T> total_;
  // Threads would queue for the cache's lock, so each keeps hold of the heads that it has met.
  std::vector<const Slot*> known_heads_;
  std::vector<Pin> pinned_heads_;
};

}  // namespace dtk::cpu
