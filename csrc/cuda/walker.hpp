// Copies a forest to the current device, in pieces, and queues the walk's kernels on each.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "cuda/orders.hpp"
#include "cuda/request.hpp"
#include "cuda/walk.hpp"
#include "flat_map.hpp"

namespace dtk::cuda {

template <class T>
class Walker {
 public:
  static bool can_walk(const Settings& settings, const Weights& weights) {
    return settings.method == Method::kSpectral && !weights.is_partial() &&
           settings.dim <= kMostWalkedDim;
  }

  // Half of the budget is for a piece, and half for the sums of the labels' gradients.
  Walker(const Settings& settings, size_t budget_bytes)
      : settings_(settings),
        vector_bytes_(settings.dim * sizeof(T)),
        half_budget_(budget_bytes / 2) {}

  // Each returns the rows that it has left to the planner, in order.

  // While the device computes a piece, the host takes the results of the one before.
  std::vector<size_t> forward(const Forest& forest, const Supplied<T>& supplied,
                              Request<T>& request) {
    const cudaStream_t stream = request.call.stream;
    std::vector<size_t> declined;
    if (forest.rows() == 0) return declined;
    Crew crew(request.call.job);
    Walk<T> walk = start(forest, supplied, stream);
    const auto collect = [&](Lane& lane) {
      lane.done.wait();
      for (size_t r = lane.first; r < lane.end; ++r) {
        const WalkedRow& row = lane.results.template as<WalkedRow>()[r - lane.first];
        if (row.is_declined) declined.push_back(r);
        if (request.measures) request.measures[r] = row.measure;
      }
      if (!request.host_out) return;
      // On several threads, since the caller's array is often fresh pages.
      crew.for_each(lane.end - lane.first, vector_bytes_, [&](size_t i) {
        std::memcpy(request.host_out + (lane.first + i) * settings_.dim,
                    lane.vectors.as(i * vector_bytes_), vector_bytes_);
      });
    };
    const size_t row_bytes = request.host_out ? vector_bytes_ : 0;
    const size_t room = request.host_out ? std::min(half_budget_, kMostForHost) : half_budget_;
    size_t turn = 0;
    for (size_t first = 0; first < forest.rows(); first = lanes_[turn++ % 2].end) {
      crew.poll();
      Lane& lane = lanes_[turn % 2];
      send(forest, supplied, first, row_bytes, room, lane, walk, stream);
      if (!request.host_out) walk.out = request.tables.outputs[kOut] + first * settings_.dim;
      check(launch_forward(walk, stream), "launching a walk");
      download(lane.results, walk.results, walk.rows * sizeof(WalkedRow), stream);
      download(lane.vectors, walk.out, walk.rows * row_bytes, stream);
      lane.done.record(stream);
      if (turn > 0) collect(lanes_[(turn - 1) % 2]);
    }
    collect(lanes_[(turn - 1) % 2]);
    return declined;
  }

  std::vector<size_t> backward(const Forest& forest, const Supplied<T>& supplied, bool wants_terms,
                               Request<T>& request) {
    const cudaStream_t stream = request.call.stream;
    std::vector<size_t> declined;
    if (forest.rows() == 0) return declined;
    Crew crew(request.call.job);
    Walk<T> walk = start(forest, supplied, stream);
    const size_t sums = request.tables.outputs[kOfLabels] ? learned_rows_.size() : 0;
    if (sums * limb_bytes() > half_budget_) return all_rows(forest.rows());
    const size_t term_bytes = wants_terms ? kBlocksOfARow * sizeof(Terms) : 0;
    Lane& lane = lanes_[0];
    for (size_t first = 0; first < forest.rows(); first = lane.end) {
      crew.poll();
      send(forest, supplied, first, vector_bytes_ + term_bytes, half_budget_, lane, walk, stream);
      walk.directions = request.tables.inputs[kDirections] + first * settings_.dim;
      check(launch_forward(walk, stream), "launching a walk");

      WalkGradients<T> gradients{};
      gradients.labels = sums ? request.tables.outputs[kOfLabels] : nullptr;
      gradients.words = request.tables.outputs[kOfWords];
      if (wants_terms) gradients.terms = scratch_.as<Terms>(walk.rows * vector_bytes_);
      gradients.sums = cleared_sums(sums, forest.starts[lane.end] - forest.starts[first], stream);
      if (sums) check(launch_sample(walk, gradients.sums, stream), "launching a walk");
      while (!add_gradients(walk, gradients, lane, request)) {
        gradients.words = nullptr;  // only the labels are left to do
        gradients.terms = nullptr;
        clear(gradients.sums.limbs, sums * limb_bytes(), stream);
      }

      for (size_t r = first; r < lane.end; ++r) {
        const WalkedRow& row = lane.results.template as<WalkedRow>()[r - first];
        if (row.is_declined) {
          declined.push_back(r);
        } else if (wants_terms) {
          request.add_derivative(Weight::kNode, row.terms.node);
          request.add_derivative(Weight::kStop, row.terms.stop);
          request.add_derivative(Weight::kWord, row.terms.word);
          request.add_derivative(Weight::kLone, row.terms.lone);
        }
      }
    }
    return declined;
  }

 private:
  // A piece's nodes, unless one row has more; and its bytes, if its vectors go to the host.
  static constexpr size_t kMostNodes = 1 << 19, kMostForHost = 16 << 20;

  // The host's side of a piece.
  struct Lane {
    size_t first = 0, end = 0;  // rows
    PinnedMemory trees, results, vectors;
    Event done;
  };

  size_t limb_bytes() const {
    return LabelSums<T>::kLimbs * settings_.dim * sizeof(unsigned long long);
  }

  // Sends what all pieces share.
  Walk<T> start(const Forest& forest, const Supplied<T>& supplied, cudaStream_t stream) {
    if (!moves_.down) send_moves(stream);
    send_sources(forest.vocabulary, supplied.label_rows, stream);
    Walk<T> walk{};
    walk.dim = uint32_t(settings_.dim);
    walk.node = T(supplied.weights.node);
    walk.stop = T(supplied.weights.stop);
    walk.word = T(supplied.weights.word);
    walk.lone = T(supplied.weights.lone);
    walk.scale = supplied.weights.scale;
    walk.normalize = settings_.normalize;
    walk.moves = moves_;
    walk.sources = sources_.as<WalkedNode>();
    walk.label_table = supplied.labels;
    walk.word_table = supplied.words;
    return walk;
  }

  void send_moves(cudaStream_t stream) {
    const size_t dim = settings_.dim, bins = dim / 2;
    const std::vector<uint32_t> orders = spectral_orders(dim, settings_.seed);
    const auto bin_at = [&](size_t order, size_t bin) {
      const uint32_t coordinate = orders[order * dim + bin];
      return uint16_t(coordinate / kBlockReals * kBlockBins + coordinate % kBlockBins);
    };
    std::vector<BinPair> pairs;
    for (const size_t mode : {kBind, kPullLeft, kPullRight}) {
      for (size_t bin = 0; bin < bins; ++bin) {
        pairs.push_back({bin_at(2 * mode, bin), bin_at(2 * mode + 1, bin)});
      }
    }
    const uint64_t key = separator_key(settings_);
    std::vector<uint8_t> signs(bins);
    for (size_t bin = 0; bin < bins; ++bin) {
      const uint32_t real = orders[(2 * kBind + 1) * dim + bin];
      signs[bin] = uint8_t(stream_bit(key, real) | stream_bit(key, real + kBlockBins) << 1);
    }
    upload(pairs_, pairs.data(), pairs.size() * sizeof(BinPair), stream);
    upload(signs_, signs.data(), signs.size(), stream);
    const BinPair* const first = pairs_.as<BinPair>();
    moves_ = {first, first + bins, first + 2 * bins, signs_.as<uint8_t>()};
  }

  // Each label's source, and then the row of the labels' table that each sum belongs to.
  void send_sources(const Vocabulary& labels, const int64_t* label_rows, cudaStream_t stream) {
    rows_at_ = labels.size() * sizeof(WalkedNode);
    const size_t most_bytes = rows_at_ + labels.size() * sizeof(uint32_t);
    pinned_sources_.reserve(most_bytes, stream);
    sources_.reserve(most_bytes, stream);
    learned_rows_.clear();
    FlatMap<uint64_t> sums;
    WalkedNode* const sources = pinned_sources_.as<WalkedNode>();
    for (uint32_t id = 0; id < labels.size(); ++id) {
      if (!label_rows || label_rows[id] == kNoRow) {
        sources[id] = {label_key(labels.hash(id), settings_.seed), 0, 0};
        continue;
      }
      const uint32_t row = uint32_t(label_rows[id]);
      const uint64_t sum = sums.get(row, [&] {
        learned_rows_.push_back(row);
        return learned_rows_.size() - 1;
      });
      sources[id] = {sum << 32 | row, 0, WalkedNode::kLearned};
    }
    std::copy(learned_rows_.begin(), learned_rows_.end(), pinned_sources_.as<uint32_t>(rows_at_));
    copy(sources_.as(), sources, rows_at_ + learned_rows_.size() * sizeof(uint32_t),
         cudaMemcpyHostToDevice, stream);
  }

  // Sends as many rows from `first` on as fit in `room`, with `row_bytes` of scratch memory for
  // each, and points `walk` at them.
  void send(const Forest& forest, const Supplied<T>& supplied, size_t first, size_t row_bytes,
            size_t room, Lane& lane, Walk<T>& walk, cudaStream_t stream) {
    const size_t word_bytes = supplied.word_rows ? sizeof(int64_t) : 0;
    const size_t total_bytes = vector_bytes_ > kMostSharedTotalBytes ? vector_bytes_ : 0;
    const size_t first_node = forest.starts[first];
    const auto fits = [&](size_t end) {
      const size_t nodes = forest.starts[end] - first_node;
      return nodes <= kMostNodes &&
             nodes * (word_bytes + 2 * sizeof(uint32_t) + sizeof(WalkedNode)) +
                     (end - first) *
                         (row_bytes + total_bytes + sizeof(WalkedRow) + sizeof(uint32_t)) <=
                 room;
    };
    lane.first = first;
    lane.end = first + 1;
    while (lane.end < forest.rows() && fits(lane.end + 1)) ++lane.end;
    const size_t rows = lane.end - first, nodes = forest.starts[lane.end] - first_node;

    const size_t labels_at = nodes * word_bytes, sizes_at = labels_at + nodes * sizeof(uint32_t);
    const size_t starts_at = sizes_at + nodes * sizeof(uint32_t);
    const size_t bytes = starts_at + (rows + 1) * sizeof(uint32_t);
    PinnedMemory& trees = lane.trees;
    trees.reserve(bytes, stream);
    if (word_bytes) std::copy_n(supplied.word_rows + first_node, nodes, trees.as<int64_t>());
    std::copy_n(forest.labels.data() + first_node, nodes, trees.as<uint32_t>(labels_at));
    std::copy_n(forest.sizes.data() + first_node, nodes, trees.as<uint32_t>(sizes_at));
    for (size_t i = 0; i <= rows; ++i) {
      trees.as<uint32_t>(starts_at)[i] = uint32_t(forest.starts[first + i] - first_node);
    }
    trees_.reserve(bytes, stream);
    nodes_.reserve(nodes * sizeof(WalkedNode), stream);
    results_.reserve(rows * sizeof(WalkedRow), stream);
    totals_.reserve(rows * total_bytes, stream);
    scratch_.reserve(rows * row_bytes, stream);
    copy(trees_.as(), trees.as(), bytes, cudaMemcpyHostToDevice, stream);

    walk.rows = uint32_t(rows);
    walk.word_rows = word_bytes ? trees_.as<int64_t>() : nullptr;
    walk.labels = trees_.as<uint32_t>(labels_at);
    walk.sizes = trees_.as<uint32_t>(sizes_at);
    walk.starts = trees_.as<uint32_t>(starts_at);
    walk.nodes = nodes_.as<WalkedNode>();
    walk.results = results_.as<WalkedRow>();
    walk.totals = totals_.as<T>();
    walk.out = scratch_.as<T>();
  }

  LabelSums<T> cleared_sums(size_t count, size_t nodes, cudaStream_t stream) {
    const size_t peaks_at = count * limb_bytes(), bytes = peaks_at + 2 * count * sizeof(int);
    sums_.reserve(bytes, stream);
    clear(sums_.as(), bytes, stream);
    int* const peaks = sums_.as<int>(peaks_at);
    const size_t most_terms = 2 * nodes + 1;  // of one number
    return {uint32_t(count), sources_.as<uint32_t>(rows_at_), peaks,
            peaks + count,   sums_.as<unsigned long long>(),  62 - std::ilogb(double(most_terms))};
  }

  // Runs the backward kernels, and waits for the rows' results. Returns whether the labels' terms
  // fitted their units.
  bool add_gradients(const Walk<T>& walk, WalkGradients<T> gradients, Lane& lane,
                     Request<T>& request) {
    const cudaStream_t stream = request.call.stream;
    flags_.reserve(sizeof(BackwardFlags), stream);
    gradients.flags = flags_.as<BackwardFlags>();
    clear(gradients.flags, sizeof(BackwardFlags), stream);
    check(launch_backward(walk, gradients, stream), "launching a walk");
    download(lane.results, walk.results, walk.rows * sizeof(WalkedRow), stream);
    download(pinned_flags_, gradients.flags, sizeof(BackwardFlags), stream);
    check(cudaStreamSynchronize(stream), "the GPU's work");
    const BackwardFlags flags = *pinned_flags_.as<BackwardFlags>();
    request.overflowed |= flags.is_not_finite != 0;
    return !flags.exceeds_sample;
  }

  const Settings& settings_;
  size_t vector_bytes_, half_budget_;
  Moves moves_{};
  std::vector<uint32_t> learned_rows_;
  size_t rows_at_ = 0;  // in sources_
  DeviceMemory pairs_, signs_, sources_, trees_, nodes_, results_, totals_, scratch_, sums_, flags_;
  PinnedMemory pinned_sources_, pinned_flags_;
  Lane lanes_[2];
};

}  // namespace dtk::cuda
