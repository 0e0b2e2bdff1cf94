// The convolution method as a binding for Recursion.
//
// Every vector has a key that names its derivation, and comes from the cache if it is there.
// Repeated heads, (tag, word) pairs, subtrees and fold prefixes all save their FFTs by this one
// rule.
#pragma once

#include <vector>

#include "cpu/cache.hpp"
#include "cpu/convolver.hpp"
#include "cpu/labels.hpp"
#include "cpu/reuse.hpp"
#include "cpu/scaling.hpp"
#include "encoder.hpp"
#include "recursion.hpp"

namespace dtk::cpu {

template <class T>
class ConvolutionMethod {
 public:
  using Scalar = T;
  static constexpr size_t kCostPerCoordinate = 16;

  explicit ConvolutionMethod(const Settings& settings)
      : settings_(settings),
        convolver_(settings.dim, settings.seed),
        cache_(convolver_.stride() * sizeof(T), settings.cache_bytes) {}

  void look_ahead(const Forest& forest, size_t first, size_t last,
                  const std::vector<uint64_t>& label_keys) {
    DryRun dry_run(reuse_counter_, label_keys);
    Recursion recursion(dry_run);
    for (size_t r = first; r < last; ++r) recursion.run(forest, r);
  }

  class Binding;

 private:
  Settings settings_;
  Convolver<T> convolver_;
  Cache cache_;
  ReuseCounter reuse_counter_;
};

template <class T>
class ConvolutionMethod<T>::Binding {
 public:
  struct Left {
    Key key;
    Pin spectrum;
  };
  // Its spectrum is made only if the product that takes it is not cached.
  struct Right {
    Key key;
    uint32_t label;
    Pin s;  // none for a word
  };

  Binding(ConvolutionMethod& method, const std::vector<uint64_t>& label_keys, WorkerContext& worker)
      : method_(method),
        convolver_(method.convolver_),
        weights_(method.settings_.weights),
        label_keys_(label_keys),
        worker_(worker),
        scratch_(convolver_.stride() * sizeof(T)),
        work_(convolver_.stride()),
        fft_input_(convolver_.stride()),
        total_(convolver_.dim(), convolver_.dim()) {}

  Left head(Node node) {
    const Key key = derive(Derivation::kHead, label_keys_[node.label]);
    return {key, get(key, true, [&](const Pin& out) {
              const Pin left = scratch_.take();
              transform(kLeft, label_vector(node.label).template data<T>(), {}, left);
              const Magnitude magnitude = convolve(left, separator(), work_.get());
              transform(kLeft, work_.get(), magnitude, out);
            })};
  }

  Right word(Node node) {
    return {derive(Derivation::kWord, label_keys_[node.label]), node.label, {}};
  }

  Left extend(Left left, Right right) {
    const Key key = derive(Derivation::kExtend, left.key, right.key);
    return {key, get(key, recurs(key), [&](const Pin& out) {
              const Magnitude magnitude = convolve(left.spectrum, spectrum(right), work_.get());
              transform(kLeft, work_.get(), magnitude, out);
            })};
  }

  Right close(Left left, Right right, Node node) {
    const Key key = derive(Derivation::kClose, left.key, right.key);
    Pin s = get(key, recurs(key), [&](const Pin& out) {
      out->magnitude = convolve(left.spectrum, spectrum(right), out.data<T>());
      out->magnitude.scale = out->magnitude.scale * weights_.node;
    });
    total_.add(s->magnitude, s.data<T>());
    if (weights_.lone > 0) total_.add({weights_.lone}, label_vector(node.label).template data<T>());
    return {derive(Derivation::kUp, key), node.label, std::move(s)};
  }

  std::optional<double> finish(T* out) {
    return total_.finish(weights_.scale, method_.settings_.normalize, out);
  }

 private:
  bool recurs(Key key) const { return method_.reuse_counter_.recurs(key); }

  template <class Compute>
  Pin get(Key key, bool keep, Compute compute) {
    worker_.tick(kCostPerCoordinate * convolver_.dim());
    return method_.cache_.get(key, keep, scratch_, compute);
  }

  void draw(uint64_t key, T* out) const {
    draw_label(method_.settings_.seed, key, convolver_.dim(), out);
  }

  Pin label_vector(uint32_t label) {
    return get(derive(Derivation::kLabel, label_keys_[label]), true,
               [&](const Pin& out) { draw(label_keys_[label], out.data<T>()); });
  }

  // The separator is a right operand as a word is, but has no weight.
  Pin separator() {
    const uint64_t key = separator_key(method_.settings_);
    return get(derive(Derivation::kUp, key), true, [&](const Pin& out) {
      draw(key, work_.get());
      transform(kRight, work_.get(), {}, out);
    });
  }

  // up(n), as a right operand.
  Pin spectrum(const Right& up) {
    return get(up.key, recurs(up.key), [&](const Pin& out) {
      if (!up.s) {
        draw(label_keys_[up.label], work_.get());
        return transform(kRight, work_.get(), {weights_.word}, out);
      }
      const ScaledSum mixed(up.s->magnitude, weights_.stop);
      const Pin x = label_vector(up.label);
      loops_.combine(work_.get(), T(mixed.of_s), up.s.template data<T>(), T(mixed.of_x),
                     x.data<T>(), convolver_.dim());
      transform(kRight, work_.get(), {mixed.scale}, out);
    });
  }

  void transform(Side side, const T* x, const Magnitude& magnitude, const Pin& out) {
    convolver_.transform(side, x, out.data<T>(), fft_input_.get());
    out->magnitude = magnitude;
  }

  Magnitude convolve(const Pin& left, const Pin& right, T* out) {
    const ScaledProduct product(left->magnitude, right->magnitude);
    return {product.scale, convolver_.convolve(left.data<T>(), right.data<T>(), product.gain, out,
                                               fft_input_.get())};
  }

  const Loops<T>& loops_ = loops<T>();
  ConvolutionMethod& method_;
  const Convolver<T>& convolver_;
  const Weights& weights_;
  const std::vector<uint64_t>& label_keys_;
  WorkerContext& worker_;
  Scratch scratch_;
  Buffer<T> work_, fft_input_;
  RowSum<T> total_;
};

}  // namespace dtk::cpu
