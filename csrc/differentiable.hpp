// The recursion with some of its vectors supplied by the caller, and its adjoint.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "encoder.hpp"

namespace dtk {

constexpr int64_t kNoRow = -1;

namespace cpu {
class Projection;
}

// x(n) is a row of `words` if the node has one, or else a row of `labels` if its label has
// one, or else hashed. In a tree that is centred on words, inner nodes have rows of `words`. Both
// tables have the output's layout and scale. The separator is hashed.
template <class T>
struct Supplied {
  Weights weights;
  const T* labels = nullptr;
  const int64_t* label_rows = nullptr;  // one a label of the forest, if there are `labels`
  const T* words = nullptr;
  const int64_t* word_rows = nullptr;  // one a node of the forest, if there are words
  // On the CPU, it may take the place of `words`. Its vectors are cached, and have no gradients.
  const cpu::Projection* projection = nullptr;
};

// The derivatives with respect to the logarithm of each weight, where it is used at one node. Each
// is the sum over the fragments in which the node plays that part, so together they are its heat.
struct Terms {
  double node, stop, word, lone;
};

// The gradients of Σ direction·output. Each starts as zeros, or is null if it is not wanted.
template <class T>
struct Gradients {
  T* labels = nullptr;
  T* words = nullptr;      // then no two words may share a row
  Terms* terms = nullptr;  // one a node of the forest
  // Takes the norm that a normalised output is divided by for a constant, as heat does.
  bool holds_norm = false;
};

// Which gradients a backward pass will ask for.
struct Wants {
  bool labels, words, terms;
};

// Carries a forward pass's products to one backward pass, on the same forest and vectors. It must
// not outlive the Differentiable that filled it.
struct Recording {
  struct Contents {
    virtual ~Contents() = default;
  };

  Wants wants;
  size_t rows = 0;  // that it holds
  std::unique_ptr<Contents> contents = nullptr;
};

// Several threads may call one at once. The weights of its Settings are not used.
template <class T>
class Differentiable {
 public:
  virtual ~Differentiable() = default;

  // As Encoder::encode. A row that meets a supplied inf or NaN has NaN as its log10_norm. As many
  // rows as the budget has room for go into `recording`, unless that is null.
  virtual std::vector<RowOutOfRange> forward(const Forest& forest, const Supplied<T>& supplied,
                                             const Job& job, T* out, RowMeasure* measures = nullptr,
                                             Recording* recording = nullptr) = 0;

  // `directions` has a vector for each row. It uses up `recording`, and computes again each row
  // that is not in it. Returns whether all results are finite.
  virtual bool backward(const Forest& forest, const Supplied<T>& supplied, const T* directions,
                        const Job& job, const Gradients<T>& gradients,
                        Recording* recording = nullptr) = 0;
};

namespace cpu {

// All its recordings together hold at most `recorded_bytes`.
template <class T>
std::unique_ptr<Differentiable<T>> make_differentiable(const Settings& settings,
                                                       size_t recorded_bytes = 0);

}  // namespace cpu
}  // namespace dtk
