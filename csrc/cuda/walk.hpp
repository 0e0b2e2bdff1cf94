// The kernels that compute the spectral method straight from a forest's arrays, with no plan.
//
// A bin of a product depends on one bin of each operand. So a thread can walk a whole tree with one
// complex number for each open product, and follow the shuffles from bin to bin. The shuffles are
// permutations, so at any one node each thread is at another bin.
//
// The walk does not rescale its numbers. It declines a row that needs that, or that needs too much
// shared memory, and leaves it to the planner.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#include "differentiable.hpp"

namespace dtk::cuda {

// Bins are numbered in 16 bits.
constexpr size_t kMostWalkedDim = 1 << 17;
// The largest vector that is added up in shared memory.
constexpr size_t kMostSharedTotalBytes = 16 * 1024;
// This many blocks share the backward pass of a row.
constexpr uint32_t kBlocksOfARow = 32;

// A node as the walk reads it. The host makes one for each label, with only its source.
struct alignas(16) WalkedNode {
  enum Flag : uint32_t {
    kLearned = 1,   // x(n) is a row of the labels' table
    kSupplied = 2,  // or of the words' table; with neither, it is hashed
    kLeaf = 4,
    kOverOneLeaf = 8,  // its only child is a leaf
    kLast = 16,        // of its parent's children; a root is too
  };

  // A hashed label's key, or else its row. A learned one has the index of its sum in the upper
  // half.
  uint64_t source;
  // An inner node's children, or the number of inner nodes that end at a leaf.
  uint32_t count;
  uint32_t flags;
};

// Where a shuffle, or its inverse, leads from a bin. The second is the other operand's bin.
struct alignas(4) BinPair {
  uint16_t own, other;
};

// Tables with an entry for each bin.
struct Moves {
  const BinPair* down;        // from a product to its left operand
  const BinPair* from_left;   // from a left operand to its product
  const BinPair* from_right;  // from a right operand to its product
  const uint8_t* separator;   // its two signs as the right operand of a product
};

// What the forward kernel finds of a row.
struct WalkedRow {
  RowMeasure measure;
  double factor;         // of its direction
  uint32_t stack, tape;  // how many numbers a thread keeps in the backward pass
  bool is_declined;
  Terms terms;  // from the backward pass
};

// Some rows of a forest. All of these are on the device.
template <class T>
struct Walk {
  uint32_t rows, dim;
  T node, stop, word, lone;
  double scale;
  bool normalize;
  Moves moves;

  const uint32_t *starts, *labels, *sizes;  // as in Forest
  const WalkedNode* sources;                // one a label
  const int64_t* word_rows;                 // one a node, or null
  const T *label_table, *word_table;

  WalkedNode* nodes;
  WalkedRow* results;
  T* totals;  // room for a vector a row, or null if shared memory has that
  // `dim` numbers a row. With `directions`, it gets the gradient of the row's total over the row's
  // factor, and otherwise the row's vector.
  T* out;
  const T* directions;
};

// Many nodes add to a learned label's gradient, in an order that varies. So they add whole numbers,
// whose sum does not depend on it, in units that suit the largest term of that label.
template <class T>
struct LabelSums {
  static constexpr uint32_t kLimbs = sizeof(T) / 4;

  uint32_t count;
  const uint32_t* rows;       // of the labels' table, one a sum
  int* peaks;                 // one a sum: the exponent of its largest known term, plus a bias
  int* missed_peaks;          // the same, of the terms that were too large for the units
  unsigned long long* limbs;  // kLimbs times `dim` for each sum
  int bits;                   // that a term may fill
};

struct BackwardFlags {
  int is_not_finite;
  // A term was too large for its units. No label got its gradient, and the peaks have been raised.
  int exceeds_sample;
};

// The flags and limbs start as zeros. A gradient that is not wanted is null, and then has no sums.
template <class T>
struct WalkGradients {
  T *labels, *words;
  Terms* terms;  // room for kBlocksOfARow a row
  LabelSums<T> sums;
  BackwardFlags* flags;
};

// Each queues its work on the stream, and returns the status of that.
template <class T>
cudaError_t launch_forward(const Walk<T>& walk, cudaStream_t stream);
// The other two come after launch_forward with directions. This one raises the peaks from zero.
template <class T>
cudaError_t launch_sample(const Walk<T>& walk, const LabelSums<T>& sums, cudaStream_t stream);
// Adds to the gradients.
template <class T>
cudaError_t launch_backward(const Walk<T>& walk, const WalkGradients<T>& gradients,
                            cudaStream_t stream);

}  // namespace dtk::cuda
