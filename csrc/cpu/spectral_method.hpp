// The spectral method as a binding for Recursion. docs/maths.md defines it.
//
// Vectors are held at √dim times the output's scale, so that a label is a vector of 1 and -1, a
// Magnitude's norm is a root mean square, and u ⊗ v is the product of the shuffled bins over √2.
//
// Labels, heads and tagged words are made of vectors of signs, and stay in bits. A fold collects a
// few children before it multiplies, so most nodes take one pass over memory: see SpectralSpace.
#pragma once

#include <algorithm>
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
  // The walk copies these at every step, so they are plain and fit in two registers. Each slot is
  // given back by the step that uses it up.
  enum Kind : uint32_t { kWord, kTaggedWord, kDense };
  struct Right {
    Slot* slot;  // a dense vector, or a tagged word's packed signs
    Kind kind;
    uint32_t word;  // its label
  };
  struct Left {
    Slot* prefix;  // none until the first children are multiplied in
    uint32_t label;
    uint32_t waiting;  // how many children it has on top of waiting_
  };

  Binding(SpectralMethod& method, const std::vector<uint64_t>& label_keys, WorkerContext& worker)
      : method_(method),
        space_(method.space_),
        weights_(method.settings_.weights),
        node_(weights_.node),
        stop_(weights_.stop),
        label_keys_(label_keys),
        worker_(worker),
        length_(space_.blocks() * kBlockReals),
        tagged_word_{node_ * weights_.word},
        tagged_up_(tagged_word_, stop_),
        dense_scratch_(length_ * sizeof(T)),
        packed_scratch_(2 * space_.bytes()),
        tag_scratch_(space_.tag_bytes()),
        signs_(space_.bytes()),
        tagged_words_(space_.bytes()),
        total_(method.settings_.dim, length_) {
    for (size_t later = 0; later < kMostChildren; ++later) {
      blank_factors_[kWord][later] = {space_.of_child(later), nullptr, nullptr, 1, 0};
      blank_factors_[kTaggedWord][later] = {space_.of_tagged_word(later), nullptr, nullptr,
                                            T(tagged_up_.of_s), T(tagged_up_.of_x)};
      blank_factors_[kDense][later] = {space_.of_child(later), nullptr, nullptr, 0, 0};
    }
  }

  // It is inlined, or else GCC would find that the call has no effect.
  __attribute__((always_inline)) void start(const Forest& forest, size_t r) const {
    const Row row = forest.row(r);
    for (uint32_t node = 0; node < row.nodes; ++node)
      __builtin_prefetch(&label_keys_[row.labels[node]]);
  }

  Left head(Node node) { return {nullptr, node.label, 0}; }

  Right word(Node node) { return {nullptr, kWord, node.label}; }

  Left extend(Left left, Right right) {
    wait(right);
    if (++left.waiting < kMostChildren) return left;
    return {multiply(left), left.label, 0};
  }

  Right close(Left left, Right right, Node node) {
    const bool is_tag = right.kind == kWord && !left.prefix && left.waiting == 0;
    if (!is_tag) wait(right);
    Slot* up = is_tag ? close_on_bits(left.label, right.word)
                      : close_phrase({left.prefix, left.label, left.waiting + 1});
    if (node.is_root) up->give_back();  // no step uses it
    return {up, is_tag ? kTaggedWord : kDense, 0};
  }

  std::optional<double> finish(T* out, RowMeasure* measure) {
    add_tagged_words();
    const Settings& settings = method_.settings_;
    return total_.finish(weights_.scale / std::sqrt(double(settings.dim)), settings.normalize, out,
                         measure);
  }

 private:
  using Tag = SpectralSpace::Tag;

  // A prefix or else a head, and the children to multiply into it. There is neither if the first
  // child has absorbed the head.
  struct Operands {
    Slot* prefix;
    const uint32_t* head;
    const Right* children;
    size_t count;
  };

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

  Held tag_of(uint32_t label) {
    return frequent_tags_.get(label, [&]() __attribute__((noinline)) {
      const uint64_t key = label_keys_[label];
      return method_.tags_.get({key, key}, true, tag_scratch_, [&](const Pin& out) {
        space_.make_tag(key, space_.tag_at(out->data));
      });
    });
  }

  void add_lone_label(const Tag& tag) {
    if (weights_.lone > 0) add_signs(total_.data(), total_.admit({weights_.lone}), tag.x);
  }

  // The two ways to close hold most of the work at a small dim. Each is compiled as one function,
  // without the rare steps.
  __attribute__((flatten, noinline)) Slot* close_on_bits(uint32_t label, uint32_t word) {
    worker_.tick(length_ / 4 + 256);
    const Held held = tag_of(label);
    const Tag tag = space_.tag_at(held.slot->data);
    add_lone_label(tag);
    if (tagged_words_.is_empty()) total_.admit(tagged_word_);  // its scale allows for them at once
    Slot* up = packed_scratch_.borrow();
    up->magnitude = {tagged_up_.scale};
    space_.tag_word(tag, label_keys_[word], tagged_words_.next(), static_cast<uint32_t*>(up->data));
    tagged_words_.add();
    return up;
  }

  __attribute__((flatten, noinline)) Slot* close_phrase(Left left) {
    const Held held = tag_of(left.label);
    const Tag tag = space_.tag_at(held.slot->data);
    add_lone_label(tag);
    const Operands operands = operands_of(left, tag);
    Product product = product_of(operands);
    const Magnitude expected{product.scale * node_};
    const bool dwarfs_x = weights_.stop > 0 && ratio(expected.scale, stop_) > 0x1p20;
    if (!product.is_safe || dwarfs_x || total_.would_rescale(expected)) {
      return close_in_steps(multiply(operands), tag.x);
    }
    const ScaledSum mixed(expected, stop_);
    SpectralStep<T>& step = product.step;
    step.gain = T(product.gain * mixed.of_s);
    step.total = total_.data();
    step.to_total = T(product.gain * total_.admit(expected));
    step.x = tag.x;
    step.of_x = T(mixed.of_x);
    Slot* up = run(step, mixed.scale);
    give_back(operands);
    return up;
  }

  void add_tagged_words() {
    if (tagged_words_.is_empty()) return;
    const T factor = total_.admit(tagged_word_);
    Addend<T> addends[1 + SignSum::kMostVectors];
    size_t count = 0;
    addends[count++] = {total_.data(), nullptr, 1};
    tagged_words_.drain(space_.of_child(0), [&](const uint8_t* s, size_t multiple) {
      addends[count++] = {nullptr, s, T(multiple) * factor};
    });
    loops_.add_up(total_.data(), addends, count, length_);
  }

  void wait(Right child) {
    if (child.kind == kWord) child.slot = draw_word(child.word);
    Right& place = waiting_.emplace_back();
    place.slot = child.slot;
    place.kind = child.kind;
  }

  __attribute__((noinline)) Slot* draw_word(uint32_t label) {
    Slot* word = packed_scratch_.borrow();
    word->magnitude = {weights_.word};
    loops_.draw_signs(signs_.get(), label_keys_[label], space_.bytes());
    loops_.pack_signs(static_cast<uint32_t*>(word->data), signs_.get(), signs_.get(),
                      space_.blocks());
    return word;
  }

  // The tag matters only if there is no prefix. Then a first child that is a tagged word absorbs
  // the head.
  Operands operands_of(Left left, const Tag& tag) {
    const Right* children = &waiting_[waiting_.size() - left.waiting];
    const bool needs_head =
        !left.prefix && !(children->kind == kTaggedWord &&
                          space_.absorb_head(tag, static_cast<uint32_t*>(children->slot->data)));
    return {left.prefix, needs_head ? tag.head : nullptr, children, left.waiting};
  }

  void give_back(const Operands& operands) {
    if (operands.prefix) operands.prefix->give_back();
    for (size_t i = 0; i < operands.count; ++i) operands.children[i].slot->give_back();
    waiting_.erase(waiting_.end() - ptrdiff_t(operands.count), waiting_.end());
  }

  // With no branch on the child's kind, which would often be mispredicted.
  SpectralFactor<T> factor_of(const Right& child, size_t later) const {
    const T* const data_if_dense[] = {nullptr, static_cast<T*>(child.slot->data)};
    SpectralFactor<T> factor = blank_factors_[child.kind][later];
    factor.data = data_if_dense[child.kind == kDense];
    factor.packed_signs = static_cast<uint32_t*>(child.slot->data);
    return factor;
  }

  Product product_of(const Operands& operands) const {
    const auto [prefix, head, children, count] = operands;
    Product product;
    SpectralStep<T>& step = product.step;
    step.blocks = space_.blocks();
    step.total = nullptr;
    step.to_total = step.of_x = 0;
    step.x = nullptr;
    SpectralFactor<T>* factor = step.factors;
    ExtendedFloat scale = 1;
    double norm = 1, least = 1, most = 1, bindings = 1;
    const auto include = [&](const Magnitude& magnitude) {
      scale = scale * magnitude.scale;
      norm *= magnitude.norm;
      least = std::min(least, magnitude.norm);
      most = std::max(most, magnitude.norm);
    };
    if (prefix) {
      *factor++ = {space_.of_prefix(count), static_cast<T*>(prefix->data), nullptr, 0, 0};
      include(prefix->magnitude);
    } else if (head) {
      *factor++ = {space_.of_head(count), nullptr, head, T(M_SQRT1_2), T(M_SQRT1_2)};
    } else {
      bindings = M_SQRT2;
    }
    for (size_t i = 0; i < count; ++i) {
      *factor++ = factor_of(children[i], count - 1 - i);
      include(children[i].slot->magnitude);
      bindings *= M_SQRT1_2;
    }
    step.factor_count = count + (prefix || head);
    product.scale = scale * norm;
    product.gain = norm > 0 ? bindings / norm : 0;
    product.is_safe = (least > 0x1p-8 && most < 0x1p8) || count == 1;
    return product;
  }

  Slot* run(SpectralStep<T>& step, ExtendedFloat scale) {
    worker_.tick(step.factor_count * length_ + 256);
    Slot* out = dense_scratch_.borrow();
    step.out = static_cast<T*>(out->data);
    out->magnitude.scale = scale;
    out->magnitude.norm = std::sqrt(loops_.spectral_bind(step) / double(length_));
    return out;
  }

  Slot* run(Product product) {
    product.step.gain = T(product.gain);
    return run(product.step, product.scale);
  }

  __attribute__((noinline)) Slot* multiply(Left left) {
    if (left.prefix) return multiply(operands_of(left, {}));
    const Held held = tag_of(left.label);
    return multiply(operands_of(left, space_.tag_at(held.slot->data)));
  }

  // Vectors of few large bins can have a product that falls far short of its expected size, even to
  // zero. Those go one at a time, so that each product is measured before it is used.
  __attribute__((noinline)) Slot* multiply(Operands operands) {
    const Product all = product_of(operands);
    Slot* result = all.is_safe ? run(all) : nullptr;
    if (!result || !(result->magnitude.norm > 0x1p-16)) {
      for (size_t i = 0; i < operands.count; ++i) {
        Slot* longer = run(
            product_of({i ? result : operands.prefix, operands.head, operands.children + i, 1}));
        if (result) result->give_back();
        result = longer;
      }
    }
    give_back(operands);
    return result;
  }

  // For an s(n) whose expected size would push other terms out of range.
  __attribute__((noinline)) Slot* close_in_steps(Slot* s, const uint8_t* x) {
    T* const data = static_cast<T*>(s->data);
    s->magnitude.scale = s->magnitude.scale * node_;
    total_.add(s->magnitude, data);
    const ScaledSum mixed(s->magnitude, stop_);
    loops_.scale(data, T(mixed.of_s), data, length_);
    add_signs(data, T(mixed.of_x), x);
    s->magnitude = {mixed.scale};
    return s;
  }

  const Loops<T>& loops_ = loops<T>();
  SpectralMethod& method_;
  const SpectralSpace& space_;
  const Weights weights_;
  const ExtendedFloat node_, stop_;
  const std::vector<uint64_t>& label_keys_;
  WorkerContext& worker_;
  size_t length_;          // of a dense vector, with its spare block
  Magnitude tagged_word_;  // of its s(n)
  ScaledSum tagged_up_;
  Scratch dense_scratch_, packed_scratch_, tag_scratch_;
  Buffer<uint8_t> signs_;
  SignSum tagged_words_;  // their s(n), which join the total at the row's end
  RowSum<T> total_;
  FrequentLabels frequent_tags_;
  std::vector<Right> waiting_;  // the children that open folds have yet to multiply in
  SpectralFactor<T> blank_factors_[3][kMostChildren];  // by Kind, and by the children that follow
};

}  // namespace dtk::cpu
