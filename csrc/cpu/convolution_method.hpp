// The convolution method as a binding for Recursion.
//
// Every vector has a key that names its derivation, and comes from the cache if it is there.
// Repeated heads, (tag, word) pairs, subtrees and fold prefixes all save their FFTs by this one
// rule.
//
// Below the root, s(n) is kept only as a right operand's spectrum. The transform is linear, so the
// parent's product adds x(n) as it reads that, and the row's sum of such spectra is transformed
// back once.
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
                  const std::vector<uint64_t>& label_keys, const Job& job) {
    const double cost = kCostOfCountingANode * double(forest.starts[last] - forest.starts[first]);
    run_parallel(job, last - first, cost, [&](WorkerContext& worker) {
      count_products(forest, first, label_keys, worker, reuse_counter_);
    });
  }

  class Binding;

 private:
  static constexpr double kCostOfCountingANode = 200;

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
    Held spectrum;
    Held x;  // the node's label, as a right operand
  };
  // A word has neither vector. Its spectrum is made only if the product that takes it is not
  // cached.
  struct Right {
    Key key;
    uint32_t label;
    Pin s;
    Held x;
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
        drawn_(convolver_.stride()),
        total_(convolver_.dim(), convolver_.dim()),
        total_spectrum_(convolver_.spectrum_length(), convolver_.stride()) {}

  // Fetches the row's counts all at once. One at a time, each would wait for memory.
  void start(const Forest& forest, size_t r) const {
    DryRun dry_run(label_keys_,
                   [&](const ProductKey& key) { method_.reuse_counter_.prefetch(key); });
    Recursion(dry_run).run(forest, r);
  }

  Left head(Node node) {
    const uint64_t label_key = label_keys_[node.label];
    const Key key = derive(Derivation::kHead, label_key);
    return {key, frequent_heads_.get(node.label, [&] { return head_spectrum(key, label_key); }),
            frequent_labels_.get(node.label, [&] { return label_spectrum(label_key, true); })};
  }

  Right word(Node node) {
    return {derive(Derivation::kWord, label_keys_[node.label]), node.label, {}, {}};
  }

  Left extend(Left left, Right right) {
    const Key key = derive(Derivation::kExtend, left.key, right.key);
    Pin prefix = product(key, right, [&](const Pin& out) {
      transform(kLeft, work_.get(), convolve(left, right, work_.get()), out);
    });
    return {key, {&*prefix, std::move(prefix)}, std::move(left.x)};
  }

  Right close(Left left, Right right, Node node) {
    const Key key = derive(closing(node), left.key, right.key);
    Pin s = product(key, right, [&](const Pin& out) {
      Magnitude magnitude = convolve(left, right, node.is_root ? out.data<T>() : work_.get());
      magnitude.scale = magnitude.scale * weights_.node;
      out->magnitude = magnitude;
      if (!node.is_root) transform(kRight, work_.get(), magnitude, out);
    });
    if (node.is_root) total_.add(s->magnitude, s.data<T>());
    if (weights_.lone > 0) total_spectrum_.add({weights_.lone}, left.x.template data<T>());
    return {key, node.label, std::move(s), std::move(left.x)};
  }

  std::optional<double> finish(T* out, RowMeasure* measure) {
    if (const ExtendedFloat scale = total_spectrum_.scale(); !scale.is_zero()) {
      convolver_.restore_right(total_spectrum_.data(), work_.get(), fft_input_.get());
      total_.add({scale / convolver_.round_trip(), convolver_.round_trip()}, work_.get());
      total_spectrum_.clear();
    }
    return total_.finish(weights_.scale, method_.settings_.normalize, out, measure);
  }

 private:
  bool recurs(Key key) const { return method_.reuse_counter_.recurs(key); }

  template <class Compute>
  Pin get(Key key, bool keep, Compute compute) {
    worker_.tick(kCostPerCoordinate * convolver_.dim());
    return method_.cache_.get(key, keep, scratch_, compute);
  }

  // The child's s(n) joins the total in `convolve`, or here if the product is cached.
  template <class Compute>
  Pin product(Key key, const Right& child, Compute compute) {
    bool is_cached = true;
    Pin result = get(key, recurs(key), [&](const Pin& out) {
      is_cached = false;
      compute(out);
    });
    if (is_cached && child.s) total_spectrum_.add(child.s->magnitude, child.s.template data<T>());
    return result;
  }

  // It stays until another label is drawn, since a new tag is needed on both sides.
  const T* draw(uint64_t label_key) {
    if (std::exchange(drawn_key_, label_key) != label_key) {
      draw_label(method_.settings_.seed, label_key, convolver_.dim(), drawn_.get());
    }
    return drawn_.get();
  }

  // x(label) as a right operand.
  Pin label_spectrum(uint64_t label_key, bool is_frequent) {
    const Key key = derive(Derivation::kWord, label_key);
    return get(key, is_frequent || recurs(key),
               [&](const Pin& out) { transform(kRight, draw(label_key), {}, out); });
  }

  Pin head_spectrum(Key key, uint64_t label_key) {
    return get(key, true, [&](const Pin& out) {
      const Pin separator = label_spectrum(separator_key(method_.settings_), true);
      const Pin x = scratch_.take();
      transform(kLeft, draw(label_key), {}, x);
      const double norm =
          convolver_.convolve(x.data<T>(), separator.data<T>(), 1, work_.get(), fft_input_.get());
      transform(kLeft, work_.get(), {1, norm}, out);
    });
  }

  void transform(Side side, const T* x, const Magnitude& magnitude, const Pin& out) {
    convolver_.transform(side, x, out.data<T>(), fft_input_.get());
    out->magnitude = magnitude;
  }

  Magnitude convolve(const Left& left, const Right& right, T* out) {
    const auto with = [&](const Magnitude& magnitude, auto spectrum) -> Magnitude {
      const ScaledProduct product(left.spectrum.slot->magnitude, magnitude);
      return {product.scale, convolver_.convolve(left.spectrum.template data<T>(), spectrum,
                                                 product.gain, out, fft_input_.get())};
    };
    if (!right.s) {
      const Pin word = label_spectrum(label_keys_[right.label], false);
      return with({weights_.word}, word.data<T>());
    }
    const ScaledSum up(right.s->magnitude, weights_.stop);
    const T to_total = total_spectrum_.admit(right.s->magnitude);
    return with({up.scale},
                UpSpectrum<T>{right.s.template data<T>(), right.x.template data<T>(), T(up.of_s),
                              T(up.of_x), total_spectrum_.data(), to_total});
  }

  ConvolutionMethod& method_;
  const Convolver<T>& convolver_;
  const Weights& weights_;
  const std::vector<uint64_t>& label_keys_;
  WorkerContext& worker_;
  Scratch scratch_;
  Buffer<T> work_, fft_input_, drawn_;
  std::optional<uint64_t> drawn_key_;
  RowSum<T> total_, total_spectrum_;
  FrequentLabels frequent_heads_, frequent_labels_;
};

}  // namespace dtk::cpu
