// What every back end's encoder is told and gives back.
#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "forest.hpp"
#include "hash.hpp"
#include "parallel.hpp"
#include "recursion.hpp"
#include "shuffles.hpp"

namespace dtk {

constexpr size_t kMaxDim = 1 << 20;
constexpr std::string_view kSeparator = "separator";

// Code that depends on the method switches on it with no default, so that the compiler points out
// every place that a new method has to be added to.
enum class Method { kConvolution, kSpectral };

[[noreturn]] inline void unknown_method() { throw std::logic_error("the method is unknown"); }

struct Settings {
  Method method;
  size_t dim;
  uint64_t seed;
  Weights weights;
  bool normalize;
  size_t cache_bytes;
};

inline void check(const Settings& settings) {
  if (settings.dim < 2 || settings.dim > kMaxDim) {
    throw std::invalid_argument("dim is out of range");
  }
  switch (settings.method) {
    case Method::kConvolution:
      return;
    case Method::kSpectral:
      if (settings.dim % kBlockReals) throw std::invalid_argument("dim is not whole blocks");
      return;
  }
  unknown_method();
}

// A label's vector depends on its key alone.
inline uint64_t key_of(const Settings& settings, std::string_view label, uint64_t hash) {
  switch (settings.method) {
    case Method::kConvolution:
      return settings.seed == 0 ? kermit_label_seed(label) : label_key(hash, settings.seed);
    case Method::kSpectral:
      return label_key(hash, settings.seed);
  }
  unknown_method();
}

inline uint64_t separator_key(const Settings& settings) {
  return key_of(settings, kSeparator, label_hash(kSeparator));
}

inline std::vector<uint64_t> label_keys(const Settings& settings, const Vocabulary& labels) {
  std::vector<uint64_t> keys(labels.size());
  for (uint32_t id = 0; id < keys.size(); ++id) {
    keys[id] = key_of(settings, labels[id], labels.hash(id));
  }
  return keys;
}

struct RowOutOfRange {
  size_t row;
  double log10_norm;
};

// What reliability.hpp judges a row's vector v by, before it is normalised. Zeros give -inf and 0.
struct RowMeasure {
  double log10_norm;
  double constant_share;  // (Σv)² / (dim·|v|²)
};

template <class T>
class Encoder {
 public:
  virtual ~Encoder() = default;

  // Writes a vector for each row of the forest, and its measure unless that is null. Returns the
  // rows that T cannot hold, in order; those are left as zeros. Several threads may call it at
  // once.
  virtual std::vector<RowOutOfRange> encode(const Forest& forest, const Job& job, T* out,
                                            RowMeasure* measures = nullptr) = 0;
};

namespace cpu {

template <class T>
std::unique_ptr<Encoder<T>> make_encoder(const Settings& settings);

}  // namespace cpu
}  // namespace dtk
