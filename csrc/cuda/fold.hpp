// One thread's way through a tree, for the kernels of walk.hpp.
//
// It takes the nodes in reverse preorder, so a node's children come before it, from the right. The
// last child is at R(b) if its parent is at bin b, and each step to the left applies L once more.
// Numbers are in units in which a hashed label's bin has modulus 1, so binding is a plain product.
#pragma once

#include <cmath>

#include "cuda/block.hpp"
#include "cuda/walk.hpp"
#include "hash.hpp"

namespace dtk::cuda {

// Where a bin's real part lies. Its imaginary part is kBlockBins further on.
__device__ inline uint32_t coordinate_of(uint32_t bin) { return bin + (bin & ~7u); }

template <class T>
__device__ Complex<T> read_bin(const T* vector, uint32_t bin) {
  const T* const real = vector + coordinate_of(bin);
  return {real[0], real[kBlockBins]};
}

template <class T>
__device__ Complex<T> with_signs(bool real_is_negative, bool imaginary_is_negative) {
  const T size = T(0.70710678118654752440);
  return {real_is_negative ? -size : size, imaginary_is_negative ? -size : size};
}

// The nodes' vectors, in the walk's units.
template <class T>
struct NodeVectors {
  __device__ explicit NodeVectors(const Walk<T>& walk) : walk(walk), unit(sqrt(T(walk.dim / 2))) {}

  __device__ Complex<T> x(WalkedNode node, uint32_t bin) const {
    if (node.flags & (WalkedNode::kLearned | WalkedNode::kSupplied)) {
      const T* table = node.flags & WalkedNode::kLearned ? walk.label_table : walk.word_table;
      return read_bin(table + size_t(uint32_t(node.source)) * walk.dim, bin) * unit;
    }
    const uint32_t bits = uint32_t(stream(node.source, bin / 32) >> coordinate_of(bin) % 64);
    return with_signs<T>(bits & 1, bits >> kBlockBins & 1);
  }

  // What x(n) is multiplied by in `node` · head(n), at this bin of the head.
  __device__ Complex<T> separator(uint32_t bin) const {
    const uint32_t bits = walk.moves.separator[bin];
    return with_signs<T>(bits & 1, bits & 2) * walk.node;
  }

  const Walk<T>& walk;
  const T unit;  // a table's numbers times this are in the walk's units
};

// A thread's own values in shared memory. Those of the block's `lanes` threads are interleaved.
template <class Value>
struct Stack {
  __device__ void push(Value value) {
    *top = value;
    top += lanes;
  }
  __device__ Value pop() { return *(top -= lanes); }

  Value* top;
  uint32_t lanes;
};

// The forward walk. Its Trail is what differs between the passes:
//
//   Product                          a Complex `value`, with whatever else the trail tracks
//   Product times(Product, Product)
//   void    note(Product)            is given each product that the reverse walk will need
//   Stack<Product> waiting           for the products of the nodes further up
template <class T, class Trail>
struct Fold {
  using Product = typename Trail::Product;

  // What an inner node adds to the row's total, and where.
  struct Summand {
    Complex<T> value;
    uint32_t bin;
  };

  // The tree's last leaf has `is_first`.
  __device__ void leaf(WalkedNode node, bool is_first) {
    if (node.count > 0 && !is_first) trail.waiting.push(product);
    for (uint32_t i = 0; i < node.count; ++i) bin = walk.moves.down[bin].other;
    const BinPair operands = walk.moves.down[bin];
    const Product up{vectors.x(node, operands.other) * walk.word};
    product = node.count > 0 ? up : join(product, up);
    bin = operands.own;
  }

  __device__ Summand close(WalkedNode node) {
    const Complex<T> head = vectors.x(node, walk.moves.down[bin].own) * vectors.separator(bin);
    for (uint32_t i = 0; i < node.count; ++i) bin = walk.moves.from_left[bin].own;
    const Complex<T> x = vectors.x(node, bin);
    const Product children = product;
    Product up = trail.times(children, {head});
    const Summand summand{up.value + x * walk.lone, bin};
    up.value = up.value + x * walk.stop;
    product = node.flags & WalkedNode::kLast ? up : join(trail.waiting.pop(), up);
    if (!(node.flags & WalkedNode::kOverOneLeaf)) trail.note(children);
    bin = walk.moves.from_right[bin].other;
    return summand;
  }

  __device__ Product join(Product later_siblings, Product up) {
    trail.note(later_siblings);
    return trail.times(later_siblings, up);
  }

  const Walk<T>& walk;
  const NodeVectors<T>& vectors;
  Trail& trail;
  uint32_t bin;          // of the fold that takes the next child, or the head
  Product product = {};  // of the open node's children so far
};

// Every card gives a block this much without being asked.
constexpr uint32_t kSharedBytes = 48 * 1024;

// How many of a block's threads can each keep `bytes_each` in `room`, in whole blocks of bins.
__device__ inline uint32_t lanes_that_fit(uint32_t room, uint64_t bytes_each) {
  if (bytes_each * blockDim.x <= room) return blockDim.x;
  return uint32_t(room / bytes_each / kBlockBins * kBlockBins);
}

template <class T>
__device__ uint32_t backward_lanes(uint32_t stack, uint32_t tape) {
  return lanes_that_fit(kSharedBytes, (uint64_t(stack) + tape) * sizeof(Complex<T>));
}

// With fewer than this, the planner is faster.
constexpr uint32_t kFewestLanes = 16;

// A power of two, and no more than the bins need.
inline uint32_t threads_for(uint32_t dim, uint32_t most) {
  uint32_t threads = 32;
  while (threads < most && threads < dim / 2) threads *= 2;
  return threads;
}

}  // namespace dtk::cuda
