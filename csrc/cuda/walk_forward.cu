// The walk's forward kernel. A block takes a row, and its threads meet only in the row's total.
#include "cuda/fold.hpp"

namespace dtk::cuda {
namespace {

constexpr uint32_t kMostThreads = 512;
// On one multiprocessor. It limits the registers.
template <class T>
constexpr int kLeastBlocks = sizeof(T) == 4 ? 2 : 1;
// A long row is added up in parts of this many summands, which keeps rounding errors small.
constexpr uint32_t kSummandsAtOnce = 256;
// Nodes times passes over the row. The planner spreads a larger row over the whole card.
constexpr uint64_t kMostSteps = 1 << 18;

// The walk accepts a total whose mean square is within this factor of 1, and a squared gain up to
// it. What underflows is then far below a rounding error. It bounds the norm of the result too.
template <class T>
constexpr double kRange = sizeof(T) == 4 ? 0x1p70 : 0x1p600;
// For a direction's factor, which T must hold with some room to spare.
template <class T>
constexpr double kFactorRange = sizeof(T) == 4 ? 0x1p116 : 0x1p1012;

// Overflow shows in the total. Underflow does not, and is harmless unless later factors magnify
// what was lost. So each product carries its gain: the most by which it has magnified any number in
// it.
template <class T>
struct GainTrail {
  struct Product {
    Complex<T> value;
    T squared_gain = 1;
  };

  __device__ Product times(Product a, Product b) {
    const T of_a = a.squared_gain * b.value.dot(b.value);
    const T of_b = b.squared_gain * a.value.dot(a.value);
    const T gain = fmax(fmax(of_a, of_b), T(1));
    largest = fmax(largest, gain);
    return {a.value * b.value, gain};
  }
  __device__ void note(Product) {}

  Stack<Product> waiting;
  T largest = 0;
};

// Nodes from `first` up to `end`, in the walk's arrays.
struct Span {
  uint32_t first, end;
};

template <class T>
__device__ void describe_nodes(const Walk<T>& walk, Span row) {
  for (uint32_t n = row.first + threadIdx.x; n < row.end; n += blockDim.x) {
    WalkedNode node = walk.sources[walk.labels[n]];
    if (walk.word_rows && walk.word_rows[n] != kNoRow) {
      node = {uint64_t(walk.word_rows[n]), 0, WalkedNode::kSupplied};
    }
    node.flags |= WalkedNode::kLast;
    if (walk.sizes[n] == 1) node.flags |= WalkedNode::kLeaf;
    if (walk.sizes[n] == 2) node.flags |= WalkedNode::kOverOneLeaf;
    walk.nodes[n] = node;
  }
  __syncthreads();  // parents change their children
  for (uint32_t n = row.first + threadIdx.x; n < row.end; n += blockDim.x) {
    const uint32_t end = n + walk.sizes[n];
    if (end == n + 1) continue;
    uint32_t children = 1;
    for (uint32_t child = n + 1; child + walk.sizes[child] < end; child += walk.sizes[child]) {
      walk.nodes[child].flags &= ~WalkedNode::kLast;
      ++children;
    }
    walk.nodes[n].count = children;
    atomicAdd(&walk.nodes[end - 1].count, 1u);
  }
  __syncthreads();
}

// How many products wait at once, and how many Fold notes, in the row's most demanding trees.
struct Needs {
  uint32_t stack, tape;
};

template <class T>
__device__ Needs needs_of(const Walk<T>& walk, Span row) {
  Needs most{0, 0};
  for (uint32_t root = row.first, end; root < row.end; root = end) {
    end = root + walk.sizes[root];
    uint32_t stack = 0, tape = 0;
    for (uint32_t n = root; n + 1 < end; ++n) {
      const uint32_t flags = walk.nodes[n].flags;
      const bool is_leaf = flags & WalkedNode::kLeaf, is_last = flags & WalkedNode::kLast;
      stack += uint32_t(!is_leaf && !is_last) - uint32_t(is_leaf && is_last);
      tape += uint32_t(!is_last) + uint32_t(!is_leaf && !(flags & WalkedNode::kOverOneLeaf));
      most.stack = stack > most.stack ? stack : most.stack;
    }
    most.tape = tape > most.tape ? tape : most.tape;
  }
  return most;
}

template <class T>
__device__ void move_sum(T* from, T* to, uint32_t dim) {
  for (uint32_t i = threadIdx.x; i < dim; i += blockDim.x) {
    to[i] += from[i];
    from[i] = 0;
  }
  __syncthreads();
}

// Sums the row's summands in `total`, `lanes` bins at a time. `parts` is room for another vector.
// Returns the thread's largest gain.
template <class T>
__device__ T add_up(const Walk<T>& walk, Span row, uint32_t lanes, void* room, T* total, T* parts) {
  const bool is_long = row.end - row.first > kSummandsAtOnce;
  for (uint32_t i = threadIdx.x; i < walk.dim; i += blockDim.x) {
    total[i] = 0;
    if (is_long) parts[i] = 0;
  }
  __syncthreads();
  const NodeVectors<T> vectors(walk);
  GainTrail<T> trail{{static_cast<typename GainTrail<T>::Product*>(room) + threadIdx.x, lanes}};
  for (uint32_t first_bin = 0; first_bin < walk.dim / 2; first_bin += lanes) {
    Fold<T, GainTrail<T>> fold{walk, vectors, trail, first_bin + threadIdx.x};
    const bool has_a_bin = threadIdx.x < lanes && fold.bin < walk.dim / 2;
    uint32_t summands = 0;
    for (uint32_t root = row.first, end; root < row.end; root = end) {
      end = root + walk.sizes[root];
      if (end == root + 1) continue;
      for (uint32_t n = end; n-- > root;) {
        const WalkedNode node = walk.nodes[n];
        if (node.flags & WalkedNode::kLeaf) {
          if (has_a_bin) fold.leaf(node, n + 1 == end);
          continue;
        }
        if (has_a_bin) {
          const auto [value, bin] = fold.close(node);
          total[coordinate_of(bin)] += value.real;
          total[coordinate_of(bin) + kBlockBins] += value.imaginary;
        }
        __syncthreads();  // at the next node, another thread has that bin
        if (++summands % kSummandsAtOnce == 0) move_sum(total, parts, walk.dim);
      }
    }
  }
  if (is_long) move_sum(parts, total, walk.dim);
  return trail.largest;
}

template <class T>
struct Totals {
  T squares, sum;
  T gain;  // only its size matters, so a sum does for the largest
  T peak;  // of the direction

  __device__ Totals operator+(Totals other) const {
    return {squares + other.squares, sum + other.sum, gain + other.gain, fmax(peak, other.peak)};
  }
};

// Writes the gradient of the row's total, brought near 1, and returns what it was divided by.
template <class T>
__device__ double write_direction(const Walk<T>& walk, const T* total, Totals<T> totals,
                                  void* room) {
  const T* const direction = walk.directions + size_t(blockIdx.x) * walk.dim;
  T* const out = walk.out + size_t(blockIdx.x) * walk.dim;
  const T peak = totals.peak > 0 ? totals.peak : 1;
  T along = 0;
  if (walk.normalize) {
    for (uint32_t i = threadIdx.x; i < walk.dim; i += blockDim.x) {
      along += direction[i] / peak * total[i];
    }
    along = block_sum(along, room) / totals.squares;
  }
  for (uint32_t i = threadIdx.x; i < walk.dim; i += blockDim.x) {
    out[i] = direction[i] / peak - along * total[i];
  }
  return peak *
         (walk.normalize ? 1 / sqrt(double(totals.squares)) : walk.scale / sqrt(walk.dim / 2.0));
}

// False for NaN.
__device__ bool is_within(double range, double x) { return x >= 1 / range && x <= range; }

template <class T>
__global__ void __launch_bounds__(kMostThreads, kLeastBlocks<T>) forward_kernel(Walk<T> walk) {
  const Span row{walk.starts[blockIdx.x], walk.starts[blockIdx.x + 1]};
  WalkedRow& result = walk.results[blockIdx.x];
  if (threadIdx.x == 0) result = {{}, 0, 0, 0, true, {}};
  const uint64_t nodes = row.end - row.first;
  if (nodes > kMostSteps) return;
  describe_nodes(walk, row);

  T* const out = walk.out + size_t(blockIdx.x) * walk.dim;
  const uint32_t total_bytes = walk.totals ? 0 : walk.dim * sizeof(T);
  T* const total = walk.totals ? walk.totals + size_t(blockIdx.x) * walk.dim
                               : reinterpret_cast<T*>(shared_memory);
  void* const room = shared_memory + total_bytes;
  const Needs needs = needs_of(walk, row);
  const uint32_t lanes = lanes_that_fit(kSharedBytes - total_bytes,
                                        needs.stack * sizeof(typename GainTrail<T>::Product));
  if (lanes < kFewestLanes || nodes * ((walk.dim / 2 + lanes - 1) / lanes) > kMostSteps) return;
  if (walk.directions && backward_lanes<T>(needs.stack, needs.tape) < kFewestLanes) return;

  Totals<T> totals{0, 0, add_up(walk, row, lanes, room, total, out), 0};
  for (uint32_t i = threadIdx.x; i < walk.dim; i += blockDim.x) {
    totals.squares += total[i] * total[i];
    totals.sum += total[i];
    if (!walk.directions) continue;
    totals.peak = fmax(totals.peak, fabs(walk.directions[size_t(blockIdx.x) * walk.dim + i]));
  }
  totals = block_sum(totals, room);

  // The gain is zero only if there was no product, and so no fragment.
  const bool is_empty = totals.gain == 0;
  const double to_output = walk.scale / sqrt(walk.dim / 2.0);
  const double norm = sqrt(double(totals.squares)) * to_output;
  const bool is_in_range = is_within(kRange<T>, totals.squares / T(walk.dim / 2)) &&
                           is_within(kRange<T>, norm) && totals.gain <= kRange<T>;
  if (!is_in_range && !is_empty) return;

  double factor = 0;
  if (!walk.directions) {
    const T to_result = is_empty ? 0 : T(walk.normalize ? to_output / norm : to_output);
    for (uint32_t i = threadIdx.x; i < walk.dim; i += blockDim.x) out[i] = to_result * total[i];
  } else if (!is_empty) {
    factor = write_direction(walk, total, totals, room);
    if (!is_within(kFactorRange<T>, factor)) return;
  }
  if (threadIdx.x > 0) return;
  const double share = is_empty ? 0 : double(totals.sum) * totals.sum / walk.dim / totals.squares;
  result = {{log10(norm), share}, factor, needs.stack, needs.tape, false, {}};
}

}  // namespace

template <class T>
cudaError_t launch_forward(const Walk<T>& walk, cudaStream_t stream) {
  const Grid grid{walk.rows, threads_for(walk.dim, kMostThreads), kSharedBytes};
  return launch(forward_kernel<T>, grid, stream, walk);
}

template cudaError_t launch_forward(const Walk<float>&, cudaStream_t);
template cudaError_t launch_forward(const Walk<double>&, cudaStream_t);

}  // namespace dtk::cuda
