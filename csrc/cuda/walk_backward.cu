// The walk's backward kernels. A thread walks a tree forward while it keeps a tape, and then takes
// the same steps in reverse. Threads meet only in the gradients.
#include <algorithm>

#include "cuda/fold.hpp"

namespace dtk::cuda {
namespace {

constexpr uint32_t kMostThreads = 128;
// On one multiprocessor. It limits the registers, to as many as the blocks' shared memory leaves.
constexpr int kLeastBlocks = 4;
constexpr int kPeakBias = 2048;
// Bits that are left free above a peak, since that comes from a sample of the bins.
constexpr int kHeadroom = 10;

template <class T>
struct TapeTrail {
  struct Product {
    Complex<T> value;
  };

  __device__ Product times(Product a, Product b) { return {a.value * b.value}; }
  __device__ void note(Product product) { tape.push(product); }

  Stack<Product> waiting, tape;
};

// A label's terms times 2 to this power fit the bits of a limb.
template <class T>
__device__ int shift_of(const LabelSums<T>& sums, uint32_t sum) {
  return sums.bits - kHeadroom - (sums.peaks[sum] - kPeakBias + 1);
}

// Few calls raise it, and reading is far cheaper than an atomic that all threads queue for.
__device__ void raise_to(int* number, int value) {
  if (value > __ldcg(number)) atomicMax(number, value);
}

template <class T>
__device__ T size_of(Complex<T> term) {
  return fmax(fabs(term.real), fabs(term.imaginary));
}

// Takes the terms of the gradients, only to find each label's largest.
template <class T>
struct PeakFinder {
  __device__ void operator()(WalkedNode node, uint32_t, Complex<T> term) const {
    const T size = size_of(term);
    if (!(node.flags & WalkedNode::kLearned) || size == 0 || !isfinite(size)) return;
    raise_to(&gradients.sums.peaks[node.source >> 32], ilogb(size) + kPeakBias);
  }

  const WalkGradients<T>& gradients;
  uint32_t dim;
};

// Adds the terms to the gradients.
template <class T>
struct Adder {
  __device__ void operator()(WalkedNode node, uint32_t bin, Complex<T> term) const {
    const bool is_learned = node.flags & WalkedNode::kLearned && gradients.labels;
    const bool is_supplied = node.flags & WalkedNode::kSupplied && gradients.words;
    if (!is_learned && !is_supplied) return;
    // A word has at most two terms, so its sum is finite if twice each is.
    if (!isfinite(2 * term.real) || !isfinite(2 * term.imaginary)) {
      raise_to(&gradients.flags->is_not_finite, 1);
    } else if (is_supplied) {
      // Two terms give the same sum in either order.
      T* const real = gradients.words + size_t(uint32_t(node.source)) * dim + coordinate_of(bin);
      atomicAdd(real, term.real);
      atomicAdd(real + kBlockBins, term.imaginary);
    } else {
      add_to_sum(uint32_t(node.source >> 32), coordinate_of(bin), term);
    }
  }

  __device__ void add_to_sum(uint32_t sum, uint32_t coordinate, Complex<T> term) const {
    const LabelSums<T>& sums = gradients.sums;
    const int shift = shift_of(sums, sum);
    const T limit = T(uint64_t(1) << sums.bits);
    Complex<T> units{ldexp(term.real, shift), ldexp(term.imaginary, shift)};
    if (size_of(units) > limit) {
      raise_to(&sums.missed_peaks[sum], ilogb(size_of(term)) + kPeakBias);
      raise_to(&gradients.flags->exceeds_sample, 1);
      return;
    }
    // Each limb takes what rounding left of the one before.
    for (uint32_t limb = 0; limb < sums.kLimbs; ++limb) {
      auto* const out = &sums.limbs[(size_t(sum) * sums.kLimbs + limb) * dim + coordinate];
      const long long real = llrint(units.real), imaginary = llrint(units.imaginary);
      atomicAdd(out, static_cast<unsigned long long>(real));
      atomicAdd(out + kBlockBins, static_cast<unsigned long long>(imaginary));
      units = Complex<T>{units.real - T(real), units.imaginary - T(imaginary)} * limit;
    }
  }

  const WalkGradients<T>& gradients;
  uint32_t dim;
};

// As Terms, for one thread or one block.
template <class T>
struct Derivatives {
  T node, stop, word, lone;

  __device__ Derivatives operator+(Derivatives other) const {
    return {node + other.node, stop + other.stop, word + other.word, lone + other.lone};
  }
};

// Undoes Fold's steps, in preorder. The gradients of products wait where the products did.
template <class T, class Sink>
struct Unfold {
  __device__ void open(WalkedNode node, const WalkedNode* first_child) {
    const uint32_t own_bin = walk.moves.from_left[bin].other;
    bin = own_bin;
    for (uint32_t i = 0; i < node.count; ++i) bin = walk.moves.down[bin].own;
    const uint32_t head_bin = walk.moves.down[bin].own;
    const Complex<T> x = vectors.x(node, own_bin), separator = vectors.separator(bin);
    const Complex<T> head = vectors.x(node, head_bin) * separator;
    const Complex<T> of_total = read_bin(direction, own_bin);
    const Complex<T> children =
        node.flags & WalkedNode::kOverOneLeaf
            ? vectors.x(*first_child, walk.moves.down[own_bin].other) * walk.word
            : trail.tape.pop().value;
    const Complex<T> s = children * head;

    Complex<T> of_up = gradient;
    if (!(node.flags & WalkedNode::kLast)) {
      trail.waiting.push({gradient * (s + x * walk.stop).conjugate()});
      of_up = gradient * trail.tape.pop().value.conjugate();
    }
    const Complex<T> of_s = of_up + of_total;
    gradient = of_s * head.conjugate();
    sink(node, own_bin, (of_up * walk.stop + of_total * walk.lone) * factor);
    sink(node, head_bin, of_s * (children * separator).conjugate() * factor);
    derivatives.node += of_s.dot(s);
    derivatives.stop += of_up.dot(x) * walk.stop;
    derivatives.lone += of_total.dot(x) * walk.lone;
  }

  // The tree's last leaf has `is_final`.
  __device__ void leaf(WalkedNode node, bool is_final) {
    const BinPair back = walk.moves.from_left[bin];
    const Complex<T> up = vectors.x(node, back.other) * walk.word;
    Complex<T> of_up = gradient;
    if (node.count == 0) {
      of_up = gradient * trail.tape.pop().value.conjugate();
      gradient = gradient * up.conjugate();
    } else if (!is_final) {
      gradient = trail.waiting.pop().value;
    }
    sink(node, back.other, of_up * walk.word * factor);
    derivatives.word += of_up.dot(up);
    bin = back.own;
    for (uint32_t i = 0; i < node.count; ++i) bin = walk.moves.from_right[bin].own;
  }

  const Walk<T>& walk;
  const NodeVectors<T>& vectors;
  TapeTrail<T>& trail;
  const Sink& sink;
  const T* direction;
  T factor;  // from a gradient in the walk's units to that of a table's numbers
  uint32_t bin;
  Complex<T> gradient = {};  // of the product of the open node's children that are still to come
  Derivatives<T> derivatives = {};
};

// Block (x, y) takes row x. Its bins come in passes of as many as have room for their tapes, and
// the block takes pass y, and each kBlocksOfARow-th after it.
template <class T, class Sink>
__global__ void __launch_bounds__(kMostThreads, kLeastBlocks)
    backward_kernel(Walk<T> walk, WalkGradients<T> gradients, bool is_sample) {
  const WalkedRow& row = walk.results[blockIdx.x];
  if (row.is_declined) return;
  const uint32_t lanes = backward_lanes<T>(row.stack, row.tape), bins = walk.dim / 2;
  if (blockIdx.y * lanes >= bins) return;

  const NodeVectors<T> vectors(walk);
  const Sink sink{gradients, walk.dim};
  auto* const room = reinterpret_cast<typename TapeTrail<T>::Product*>(shared_memory) + threadIdx.x;
  TapeTrail<T> trail{{room, lanes}, {room + row.stack * lanes, lanes}};
  const T* const direction = walk.out + size_t(blockIdx.x) * walk.dim;
  const T factor = T(row.factor) * vectors.unit;
  const uint32_t first = walk.starts[blockIdx.x], last = walk.starts[blockIdx.x + 1];
  Derivatives<double> derivatives{};  // a row may have many trees
  for (uint32_t bin = blockIdx.y * lanes + threadIdx.x; threadIdx.x < lanes && bin < bins;
       bin += is_sample ? bins : kBlocksOfARow * lanes) {
    for (uint32_t root = first, end; root < last; root = end) {
      end = root + walk.sizes[root];
      if (end == root + 1) continue;
      Fold<T, TapeTrail<T>> fold{walk, vectors, trail, bin};
      for (uint32_t n = end; n-- > root;) {
        const WalkedNode node = walk.nodes[n];
        if (node.flags & WalkedNode::kLeaf) {
          fold.leaf(node, n + 1 == end);
        } else {
          fold.close(node);
        }
      }
      Unfold<T, Sink> unfold{walk, vectors, trail, sink, direction, factor, fold.bin};
      for (uint32_t n = root; n < end; ++n) {
        const WalkedNode node = walk.nodes[n];
        if (node.flags & WalkedNode::kLeaf) {
          unfold.leaf(node, n + 1 == end);
        } else {
          unfold.open(node, &walk.nodes[n + 1]);
        }
      }
      const auto [node, stop, word, lone] = unfold.derivatives;
      derivatives = derivatives + Derivatives<double>{node, stop, word, lone};
    }
  }
  if (!gradients.terms) return;
  const auto [node, stop, word, lone] = block_sum(derivatives, shared_memory);
  if (threadIdx.x > 0) return;
  gradients.terms[size_t(blockIdx.x) * kBlocksOfARow + blockIdx.y] = {node, stop, word, lone};
}

// Block x adds sum x to its label's gradient, if there is one. Thread i adds up row i's terms.
template <class T>
__global__ void __launch_bounds__(kMostThreads)
    finish_kernel(Walk<T> walk, WalkGradients<T> gradients) {
  const uint32_t r = blockIdx.x * blockDim.x + threadIdx.x;
  if (gradients.terms && r < walk.rows && !walk.results[r].is_declined) {
    WalkedRow& row = walk.results[r];
    const uint32_t lanes = backward_lanes<T>(row.stack, row.tape);
    Derivatives<double> sum{};
    for (uint32_t block = 0; block < kBlocksOfARow && block * lanes < walk.dim / 2; ++block) {
      const Terms terms = gradients.terms[size_t(r) * kBlocksOfARow + block];
      sum = sum + Derivatives<double>{terms.node, terms.stop, terms.word, terms.lone};
    }
    const double factor = row.factor;
    row.terms = {factor * sum.node, factor * sum.stop, factor * sum.word, factor * sum.lone};
  }

  const LabelSums<T>& sums = gradients.sums;
  if (blockIdx.x >= sums.count) return;
  if (gradients.flags->exceeds_sample) {
    if (threadIdx.x == 0) raise_to(&sums.peaks[blockIdx.x], sums.missed_peaks[blockIdx.x]);
    return;
  }
  const int shift = shift_of(sums, blockIdx.x);
  T* const out = gradients.labels + size_t(sums.rows[blockIdx.x]) * walk.dim;
  for (uint32_t i = threadIdx.x; i < walk.dim; i += blockDim.x) {
    double units = 0;
    for (uint32_t limb = sums.kLimbs; limb-- > 0;) {
      const auto whole = sums.limbs[(size_t(blockIdx.x) * sums.kLimbs + limb) * walk.dim + i];
      units = ldexp(units, -sums.bits) + double(static_cast<long long>(whole));
    }
    out[i] += T(ldexp(units, -shift));
    if (!isfinite(out[i])) raise_to(&gradients.flags->is_not_finite, 1);
  }
}

}  // namespace

template <class T>
cudaError_t launch_sample(const Walk<T>& walk, const LabelSums<T>& sums, cudaStream_t stream) {
  const Grid grid{walk.rows, threads_for(walk.dim, kMostThreads), kSharedBytes};
  const WalkGradients<T> only_peaks{nullptr, nullptr, nullptr, sums, nullptr};
  return launch(backward_kernel<T, PeakFinder<T>>, grid, stream, walk, only_peaks, true);
}

template <class T>
cudaError_t launch_backward(const Walk<T>& walk, const WalkGradients<T>& gradients,
                            cudaStream_t stream) {
  const uint32_t threads = threads_for(walk.dim, kMostThreads);
  const uint32_t most_passes = (walk.dim / 2 + kFewestLanes - 1) / kFewestLanes;
  const Grid all{dim3(walk.rows, std::min(kBlocksOfARow, most_passes)), threads, kSharedBytes};
  const cudaError_t status =
      launch(backward_kernel<T, Adder<T>>, all, stream, walk, gradients, false);
  if (status != cudaSuccess || (!gradients.labels && !gradients.terms)) return status;
  const Grid grid{std::max(gradients.sums.count, (walk.rows + threads - 1) / threads), threads};
  return launch(finish_kernel<T>, grid, stream, walk, gradients);
}

template cudaError_t launch_sample(const Walk<float>&, const LabelSums<float>&, cudaStream_t);
template cudaError_t launch_sample(const Walk<double>&, const LabelSums<double>&, cudaStream_t);
template cudaError_t launch_backward(const Walk<float>&, const WalkGradients<float>&, cudaStream_t);
template cudaError_t launch_backward(const Walk<double>&, const WalkGradients<double>&,
                                     cudaStream_t);

}  // namespace dtk::cuda
