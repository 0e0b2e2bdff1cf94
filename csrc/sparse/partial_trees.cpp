#include "sparse/partial_trees.hpp"

#include <algorithm>
#include <utility>

#include "hash.hpp"

namespace dtk::sparse {

SubsequenceListing::SubsequenceListing(const Rules& rules)
    : rules_(rules),
      floor_(kLoneSize + rules.largest_size),
      node_squared_(squared(rules.weights.node)),
      gap_squared_(squared(rules.weights.gap)) {
  for (uint32_t size = kLoneSize; size <= floor_; ++size) {
    first_shapes_[size] = uint32_t(shapes_.size());
    for (uint32_t gaps = 1; kGapSize * gaps < size; ++gaps) {
      ExtendedFloat weight = 1;
      for (uint32_t i = 0; i < gaps; ++i) weight = weight * rules.weights.gap;
      for (uint32_t i = kGapSize * gaps; i < size; ++i) weight = weight * rules.weights.node;
      shapes_.push_back({size, gaps});
      weights_.push_back(weight);
    }
  }
  fixed_weights_ = uint32_t(weights_.size());
}

void SubsequenceListing::list(const Forest& forest, size_t r, WorkerContext& worker) {
  const Row row = forest.row(r);
  start_row();
  if (nodes_.size() < row.nodes) nodes_.resize(row.nodes);
  // Backwards through the preorder, children come before their parent.
  for (uint32_t node = row.nodes; node-- > 0;) {
    nodes_[node].label_hash = label_key(forest.vocabulary.hash(row.labels[node]), rules_.seed);
    row.is_leaf(node) ? add_leaf(node) : add_parent(row, node);
    worker.tick(64 + 32 * size_t(nodes_[node].end - nodes_[node].first));
  }
}

inline void SubsequenceListing::add_leaf(uint32_t node) {
  make_room(1);
  const uint64_t hash = nodes_[node].label_hash;
  const uint32_t first = uint32_t(count_++);
  occurrences_[first] = {hash, 0, node};
  nodes_[node] = {hash, hash, kLoneSize, first, first + 1, node_squared_ * gap_squared_};
}

void SubsequenceListing::add_parent(const Row& row, uint32_t node) {
  Node& parent = nodes_[node];
  uint64_t subtree_sum = parent.label_hash;
  uint32_t subtree_size = 1, children = 0;
  ExtendedFloat all = gap_squared_, earlier = 0;  // the kernel's recursion, on squared weights
  for (uint32_t at = node + 1; at < row.end(node); at = row.end(at), ++children) {
    const Node& child = nodes_[at];
    subtree_sum += stream(child.subtree_hash, children);
    subtree_size += child.subtree_size;
    const ExtendedFloat ending_here = (1 + earlier) * child.all;
    all = all + ending_here;
    earlier = ending_here + earlier * gap_squared_;
  }
  parent.subtree_hash = mix(subtree_sum);
  parent.all = node_squared_ * all;

  uint32_t limit = floor_;
  while (!draft(row, node, limit, size_t(rules_.cap) * children)) --limit;
  const ExtendedFloat listed = keep(node);
  // No fragment is larger than the complete subtree.
  parent.subtree_size = subtree_size <= limit ? subtree_size : kUnlisted;
  if (subtree_size > limit) add_rest(node, parent.subtree_hash, parent.all, listed);
}

// Fills drafts_ with the node's fragments up to the size `limit`, in the order of their last child.
// Gives up if those and the lone node are more than `cap`.
inline bool SubsequenceListing::draft(const Row& row, uint32_t node, uint32_t limit, size_t cap) {
  drafts_.clear();
  size_t oldest = 0;  // drafts before it are too many gaps away
  for (uint32_t at = node + 1, position = 0; at < row.end(node); at = row.end(at), ++position) {
    const auto extend = [&](uint64_t sum, Shape upper, uint32_t children, uint32_t recipe) {
      for (uint32_t i = nodes_[at].first; i < nodes_[at].end; ++i) {
        const Occurrence& below = occurrences_[i];
        const Shape shape{upper.size + shapes_[below.weight].size,
                          upper.gaps + shapes_[below.weight].gaps};
        if (shape.size > limit) return;
        drafts_.push_back({sum + stream(below.hash, children),
                           shape,
                           children + 1,
                           position,
                           {recipe, below.recipe}});
      }
    };
    const size_t earlier = drafts_.size();
    extend(nodes_[node].label_hash, {1, 0}, 0, node);
    while (oldest < earlier && kGapSize * (position - drafts_[oldest].last_child) > limit) ++oldest;
    for (size_t i = oldest; i < earlier && drafts_.size() < cap; ++i) {
      const Draft& upper = drafts_[i];
      const uint32_t gaps = position - upper.last_child - 1;
      const Shape shape{upper.shape.size + kGapSize * gaps, upper.shape.gaps + gaps};
      if (shape.size + kLoneSize > limit) continue;
      extend(upper.sum, shape, upper.children, kJoined + uint32_t(join_count_ + i));
    }
    if (drafts_.size() >= cap) return false;
  }
  return true;
}

// Lists the lone node and the drafts, in order of size. Returns their squared weight.
inline ExtendedFloat SubsequenceListing::keep(uint32_t node) {
  make_room(drafts_.size() + 2);
  const auto weight_of = [&](Shape shape) { return first_shapes_[shape.size] + shape.gaps - 1; };
  places_.assign(fixed_weights_, 0);
  places_[0] = 1;
  for (const Draft& draft : drafts_) ++places_[weight_of(draft.shape)];
  ExtendedFloat listed = 0;
  for (uint32_t weight = 0, place = 0; weight < fixed_weights_; ++weight) {
    if (places_[weight]) listed = listed + squared(weights_[weight]) * places_[weight];
    place += std::exchange(places_[weight], place);
  }
  Occurrence* const out = occurrences_.data() + count_;
  out[0] = {nodes_[node].label_hash, 0, node};
  for (const Draft& draft : drafts_) {
    const uint32_t weight = weight_of(draft.shape);
    out[places_[weight]++] = {mix(draft.sum), weight, kJoined + uint32_t(join_count_)};
    joins_[join_count_++] = draft.join;
  }
  nodes_[node].first = uint32_t(count_);
  nodes_[node].end = uint32_t(count_ += drafts_.size() + 1);
  return listed;
}

}  // namespace dtk::sparse
