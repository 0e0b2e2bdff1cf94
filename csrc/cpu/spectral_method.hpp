// The spectral method as a binding for Recursion. docs/maths.md defines it.
//
// Vectors are held at √dim times the output's scale, so that a label is a vector of 1 and -1, a
// Magnitude's norm is a root mean square, and u ⊗ v is the product of the shuffled bins over √2.
//
// Labels, heads and tagged words are made of vectors of signs, and stay in bits. A fold collects a
// few children before it multiplies, so most nodes take one pass over memory: see SpectralSpace.
#pragma once

#include <array>
#include <cmath>
#include <vector>

#include "cpu/cache.hpp"
#include "cpu/loops.hpp"
#include "cpu/scaling.hpp"
#include "cpu/sign_sum.hpp"
#include "cpu/spectral_space.hpp"
#include "encoder.hpp"
#include "recursion.hpp"

namespace dtk::cpu {

template <class T>
class SpectralMethod {
 public:
  using Scalar = T;
  static constexpr size_t kCostPerCoordinate = 1;

  explicit SpectralMethod(const Settings& settings)
      : settings_(settings), space_(settings), tags_(space_.tag_bytes(), settings.cache_bytes) {}

  // A binding costs less than fetching its result from memory would, so only tags are cached.
  void look_ahead(const Forest&, size_t, size_t, const std::vector<uint64_t>&, const Job&) {}

  class Binding;

 private:
  Settings settings_;
  SpectralSpace space_;
  Cache tags_;
};

template <class T>
class SpectralMethod<T>::Binding {
  static constexpr size_t kMostChildren = SpectralSpace::kMostChildren;

 public:
  struct Right {
    enum Kind { kWord, kTaggedWord, kDense } kind;
    uint32_t label;
    Pin held;  // a dense vector, or a tagged word's packed signs
  };
  struct Left {
    Held tag;
    Pin prefix;  // none until the first children are multiplied in
    std::array<Right, kMostChildren> waiting;
    size_t waiting_count;
    bool head_is_absorbed;  // by the first child
  };

  Binding(SpectralMethod& method, const std::vector<uint64_t>& label_keys, WorkerContext& worker)
      : method_(method),
        space_(method.space_),
        weights_(method.settings_.weights),
        label_keys_(label_keys),
        worker_(worker),
        length_(space_.blocks() * kBlockReals),
        tagged_word_{ExtendedFloat(weights_.node) * weights_.word},
        tagged_up_(tagged_word_, weights_.stop),
        dense_scratch_(length_ * sizeof(T)),
        packed_scratch_(2 * space_.bytes()),
        tag_scratch_(space_.tag_bytes()),
        signs_(space_.bytes()),
        tagged_words_(space_.bytes()),
        total_(method.settings_.dim, length_) {}

  void start(const Forest& forest, size_t r) const {
    const Row row = forest.row(r);
    for (uint32_t node = 0; node < row.nodes; ++node)
      __builtin_prefetch(&label_keys_[row.labels[node]]);
  }

  Left head(Node node) {
    const auto fetch = [&, key = label_keys_[node.label]] {
      return method_.tags_.get({key, key}, true, tag_scratch_, [&](const Pin& out) {
        space_.make_tag(key, space_.tag_at(out->data));
      });
    };
    return {frequent_tags_.get(node.label, fetch), {}, {}, 0, false};
  }

  Right word(Node node) { return {Right::kWord, node.label, {}}; }

  Left extend(Left&& left, Right right) {
    wait(left, std::move(right));
    if (left.waiting_count == kMostChildren) multiply(left);
    return std::move(left);
  }

  Right close(Left&& left, Right right, Node node) {
    const SpectralSpace::Tag tag = space_.tag_at(left.tag.slot->data);
    if (weights_.lone > 0) add_signs(total_.data(), total_.admit({weights_.lone}), tag.x);
    if (!left.prefix && left.waiting_count == 0 && right.kind == Right::kWord) {
      return {Right::kTaggedWord, node.label, close_on_bits(tag, right.label)};
    }
    wait(left, std::move(right));
    Product product = product_of(left, 0, left.waiting_count);
    const Magnitude expected{product.scale * weights_.node};
    const bool dwarfs_x = weights_.stop > 0 && (expected.scale / weights_.stop).value() > 0x1p20;
    if (!product.is_safe || dwarfs_x || total_.would_rescale(expected)) {
      multiply(left);
      return {Right::kDense, node.label, close_in_steps(std::move(left.prefix), tag.x)};
    }
    const ScaledSum mixed(expected, weights_.stop);
    SpectralStep<T>& step = product.step;
    step.gain = T(product.gain * mixed.of_s);
    step.total = total_.data();
    step.to_total = T(product.gain * total_.admit(expected));
    step.x = tag.x;
    step.of_x = T(mixed.of_x);
    return {Right::kDense, node.label, run(step, mixed.scale)};
  }

  std::optional<double> finish(T* out, RowMeasure* measure) {
    add_tagged_words();
    const Settings& settings = method_.settings_;
    return total_.finish(weights_.scale / std::sqrt(double(settings.dim)), settings.normalize, out,
                         measure);
  }

 private:
  // `gain` brings the product of the factors' data near norm 1, at this `scale`.
  struct Product {
    SpectralStep<T> step;
    ExtendedFloat scale;
    double gain;
    bool is_safe;  // T can hold the product before that gain
  };

  void add_signs(T* out, T factor, const uint8_t* signs) const {
    loops_.add_signs(out, factor, signs, space_.blocks());
  }

  Pin close_on_bits(const SpectralSpace::Tag& tag, uint32_t word) {
    worker_.tick(length_ / 4 + 256);
    if (tagged_words_.is_empty()) total_.admit(tagged_word_);  // its scale allows for them at once
    Pin up = packed_scratch_.take();
    space_.tag_word(tag, label_keys_[word], tagged_words_.next(), up.data<uint32_t>());
    tagged_words_.add();
    up->magnitude = {tagged_up_.scale};
    return up;
  }

  void add_tagged_words() {
    if (tagged_words_.is_empty()) return;
    const T factor = total_.admit(tagged_word_);
    addends_ = {{total_.data(), nullptr, 1}};
    tagged_words_.drain([&](Buffer<uint8_t>& s, size_t multiple) {
      loops_.shuffle_signs(signs_.get(), s.get(), space_.of_child(0), space_.bytes());
      std::swap(s, signs_);
      addends_.push_back({nullptr, s.get(), T(multiple) * factor});
    });
    loops_.add_up(total_.data(), addends_.data(), addends_.size(), length_);
  }

  void wait(Left& left, Right child) {
    if (child.kind == Right::kWord) {
      child.held = packed_scratch_.take();
      child.held->magnitude = {weights_.word};
      loops_.draw_signs(signs_.get(), label_keys_[child.label], space_.bytes());
      loops_.pack_signs(child.held.template data<uint32_t>(), signs_.get(), signs_.get(),
                        space_.blocks());
    }
    if (child.kind == Right::kTaggedWord && !left.prefix && left.waiting_count == 0) {
      left.head_is_absorbed = space_.absorb_head(space_.tag_at(left.tag.slot->data),
                                                 child.held.template data<uint32_t>());
    }
    left.waiting[left.waiting_count++] = std::move(child);
  }

  SpectralFactor<T> factor_of(const Right& child, size_t later) const {
    const Pin& held = child.held;
    if (child.kind == Right::kDense) return {space_.of_child(later), held.data<T>(), nullptr, 0, 0};
    const uint32_t* signs = held.data<uint32_t>();
    if (child.kind == Right::kWord) return {space_.of_child(later), nullptr, signs, 1, 0};
    return {space_.of_tagged_word(later), nullptr, signs, T(tagged_up_.of_s), T(tagged_up_.of_x)};
  }

  // Of the prefix or the head, and the waiting children from `first` up to `end`.
  Product product_of(const Left& left, size_t first, size_t end) const {
    Product product;
    SpectralStep<T>& step = product.step;
    step.blocks = space_.blocks();
    step.factor_count = 0;
    step.total = nullptr;
    step.to_total = step.of_x = 0;
    step.x = nullptr;
    double norm = 1, bindings = 1;
    bool is_moderate = true;
    product.scale = 1;
    const auto include = [&](const Magnitude& factor) {
      product.scale = product.scale * factor.scale;
      norm *= factor.norm;
      is_moderate &= factor.norm > 0x1p-8 && factor.norm < 0x1p8;
    };
    if (left.prefix) {
      step.factors[step.factor_count++] = {space_.of_prefix(end - first),
                                           left.prefix.template data<T>(), nullptr, 0, 0};
      include(left.prefix->magnitude);
    } else if (left.head_is_absorbed) {
      bindings = M_SQRT2;
    } else {
      const uint32_t* head = space_.tag_at(left.tag.slot->data).head;
      step.factors[step.factor_count++] = {space_.of_head(end - first), nullptr, head, T(M_SQRT1_2),
                                           T(M_SQRT1_2)};
    }
    for (size_t i = first; i < end; ++i) {
      step.factors[step.factor_count++] = factor_of(left.waiting[i], end - 1 - i);
      include(left.waiting[i].held->magnitude);
      bindings *= M_SQRT1_2;
    }
    product.scale = product.scale * norm;
    product.gain = norm > 0 ? bindings / norm : 0;
    product.is_safe = is_moderate || end - first == 1;
    return product;
  }

  Pin run(SpectralStep<T>& step, ExtendedFloat scale) {
    worker_.tick(step.factor_count * length_ + 256);
    Pin out = dense_scratch_.take();
    step.out = out.data<T>();
    out->magnitude = {scale, std::sqrt(loops_.spectral_bind(step) / double(length_))};
    return out;
  }

  Pin run(Product product) {
    product.step.gain = T(product.gain);
    return run(product.step, product.scale);
  }

  // Multiplies the waiting children into the prefix. Vectors of few large bins can have a product
  // that falls far short of its expected size, even to zero. Those go one at a time, so that each
  // product is measured before it is used.
  void multiply(Left& left) {
    const size_t count = std::exchange(left.waiting_count, 0);
    const Product all = product_of(left, 0, count);
    Pin at_once = all.is_safe ? run(all) : Pin();
    if (at_once && at_once->magnitude.norm > 0x1p-16) {
      left.prefix = std::move(at_once);
    } else {
      for (size_t i = 0; i < count; ++i) left.prefix = run(product_of(left, i, i + 1));
    }
    left.waiting = {};
  }

  // For an s(n) whose expected size would push other terms out of range.
  Pin close_in_steps(Pin s, const uint8_t* x) {
    s->magnitude.scale = s->magnitude.scale * weights_.node;
    total_.add(s->magnitude, s.data<T>());
    const ScaledSum mixed(s->magnitude, weights_.stop);
    loops_.scale(s.data<T>(), T(mixed.of_s), s.data<T>(), length_);
    add_signs(s.data<T>(), T(mixed.of_x), x);
    s->magnitude = {mixed.scale};
    return s;
  }

  const Loops<T>& loops_ = loops<T>();
  SpectralMethod& method_;
  const SpectralSpace& space_;
  const Weights& weights_;
  const std::vector<uint64_t>& label_keys_;
  WorkerContext& worker_;
  size_t length_;          // of a dense vector, with its spare block
  Magnitude tagged_word_;  // of its s(n)
  ScaledSum tagged_up_;
  Scratch dense_scratch_, packed_scratch_, tag_scratch_;
  Buffer<uint8_t> signs_;
  SignSum tagged_words_;  // their s(n), which join the total at the row's end
  std::vector<Addend<T>> addends_;
  RowSum<T> total_;
  FrequentLabels frequent_tags_;
};

}  // namespace dtk::cpu
