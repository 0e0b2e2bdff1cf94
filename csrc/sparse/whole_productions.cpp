#include "sparse/whole_productions.hpp"

#include <algorithm>
#include <utility>

#include "hash.hpp"

namespace dtk::sparse {

ProductionListing::ProductionListing(const Rules& rules)
    : rules_(rules),
      node_squared_(squared(rules.weights.node)),
      stop_squared_(squared(rules.weights.stop)),
      word_squared_(squared(rules.weights.word)),
      tag_all_(node_squared_ * word_squared_),
      tag_offered_(stop_squared_ + tag_all_),
      drafts_(2 * size_t(rules.cap) + 1),
      offers_(size_t(rules.cap) + 1) {
  weights_ = {rules.weights.lone};
  fixed_weights_ = rules.largest_size + 1;
  ExtendedFloat power = 1;
  decays_[0] = 1;
  for (uint32_t size = 1; size <= rules.largest_size; ++size) {
    power = power * rules.weights.node;
    weights_.push_back(power);
    decays_[size] = squared(power).value();
  }
}

void ProductionListing::list(const Forest& forest, size_t r, WorkerContext& worker) {
  const Row row = forest.row(r);
  start_row();
  if (nodes_.size() < row.nodes) nodes_.resize(row.nodes);
  for (uint32_t node = 0; node < row.nodes; ++node) {
    nodes_[node].label_hash = label_key(forest.vocabulary.hash(row.labels[node]), rules_.seed);
  }
  // Backwards through the preorder, children come before their parent.
  for (uint32_t node = row.nodes; node-- > 0;) {
    make_room(drafts_.size() + 2);
    if (row.is_leaf(node)) {
      add_word(nodes_[node]);
      if (node == 0 || row.sizes[node - 1] != 2) continue;
      add_tag(--node);
    } else {
      add_phrase(row, node);
    }
    if (rules_.weights.lone != 0) occurrences_[count_++] = {nodes_[node].label_hash, 0, node};
    worker.tick(64 + 16 * size_t(nodes_[node].end - nodes_[node].first));
  }
}

inline void ProductionListing::add_word(Node& word) const {
  word.subtree_hash = word.label_hash;
  word.bare_size = word.subtree_size = rules_.word_size;
  word.first = word.end = 0;
  word.offered = word_squared_;
}

// A node above one word has one fragment. This is add_phrase, for half of all inner nodes.
inline void ProductionListing::add_tag(uint32_t node) {
  Node& tag = nodes_[node];
  tag.subtree_hash = mix(tag.label_hash + stream(nodes_[node + 1].label_hash, 0));
  tag.bare_size = rules_.stop_size;
  tag.subtree_size = 1 + rules_.word_size;
  tag.offered = tag_offered_;
  tag.first = tag.end = uint32_t(count_);
  if (tag.subtree_size > rules_.largest_size) return add_rest(node, tag_all_, 0);
  occurrences_[count_++] = {tag.subtree_hash, tag.subtree_size, node};
  ++tag.end;
}

void ProductionListing::add_phrase(const Row& row, uint32_t node) {
  Node& phrase = nodes_[node];
  Draft production{phrase.label_hash, 1, node};
  uint64_t subtree_sum = phrase.label_hash;
  uint32_t subtree_size = 1, offers = 0;
  ExtendedFloat all = node_squared_;  // Δ(node, node)
  for (uint32_t at = node + 1, place = 0; at < row.end(node); at = row.end(at), ++place) {
    Node& child = nodes_[at];
    child.bare_term = stream(child.label_hash, place);
    production.sum += child.bare_term;
    production.size += child.bare_size;
    subtree_sum += stream(child.subtree_hash, place);
    subtree_size += child.subtree_size;
    offers += child.end - child.first;
    all = all * child.offered;
  }
  phrase.subtree_hash = mix(subtree_sum);
  phrase.bare_size = rules_.stop_size;
  phrase.subtree_size = subtree_size;
  phrase.offered = stop_squared_ + all;
  phrase.first = phrase.end = uint32_t(count_);

  drafts_[0] = production;
  for (uint32_t limit = rules_.largest_size; limit >= production.size; --limit) {
    const size_t drafts = offers ? draft(row, node, limit) : 1;
    if (drafts > rules_.cap) continue;
    const double listed = keep(drafts, limit);
    phrase.end = uint32_t(count_);
    if (subtree_size > limit) add_rest(node, all, squared(weights_[production.size]) * listed);
    return;
  }
  add_rest(node, all, 0);
}

// Adds to the production in drafts_[0] the node's other fragments up to the size `limit`. Returns
// how many there are, or gives up with a number above the cap.
inline size_t ProductionListing::draft(const Row& row, uint32_t node, uint32_t limit) {
  Draft* const drafts = drafts_.data();
  Draft* const offers = offers_.data();
  Join* const joins = joins_.data() + join_count_;  // joins[i] makes drafts[i]
  const uint32_t first_recipe = kJoined + uint32_t(join_count_), room = limit - drafts[0].size;
  uint32_t count = 1;
  for (uint32_t at = node + 1, place = 0; at < row.end(node); at = row.end(at), ++place) {
    const Node& child = nodes_[at];
    Draft* last = offers;
    for (uint32_t i = child.first; i < child.end; ++i) {
      const Occurrence& below = occurrences_[i];
      const uint32_t growth = below.weight - child.bare_size;
      if (growth > room) break;
      *last++ = {stream(below.hash, place) - child.bare_term, growth, below.recipe};
    }
    if (last == offers) continue;
    last->size = kUnlisted;  // ends the loop below
    for (uint32_t i = 0, earlier = count; i < earlier; ++i) {
      const Draft upper = drafts[i];
      for (const Draft* offer = offers; upper.size + offer->size <= limit; ++offer, ++count) {
        joins[count] = {upper.recipe, offer->recipe};
        drafts[count] = {upper.sum + offer->sum, upper.size + offer->size, first_recipe + count};
      }
      if (count > rules_.cap) return count;
    }
  }
  return count;
}

// Lists the drafts in order of size. Returns their squared weight, as a multiple of the first's.
inline double ProductionListing::keep(size_t drafts, uint32_t limit) {
  if (drafts == 1) {  // as at half of a program's nodes
    occurrences_[count_++] = {mix(drafts_[0].sum), drafts_[0].size, drafts_[0].recipe};
    return 1;
  }
  uint16_t places[kMaxSize + 1] = {};  // so small that clearing it is a few stores
  for (size_t i = 0; i < drafts; ++i) ++places[drafts_[i].size];
  double listed = 0;
  uint16_t place = 0;
  for (uint32_t smallest = drafts_[0].size, size = smallest; size <= limit; ++size) {
    listed += places[size] * decays_[size - smallest];
    place += std::exchange(places[size], place);
  }
  Occurrence* const out = occurrences_.data() + count_;
  for (size_t i = 0; i < drafts; ++i) {
    const Draft draft = drafts_[i];
    out[places[draft.size]++] = {mix(draft.sum), draft.size, draft.recipe};
  }
  count_ += drafts;
  join_count_ += drafts;
  return listed;
}

inline void ProductionListing::add_rest(uint32_t node, ExtendedFloat all, ExtendedFloat listed) {
  nodes_[node].subtree_size = kUnlisted;  // so each node above has a rest too
  Listing::add_rest(node, nodes_[node].subtree_hash, all, listed);
}

// The parts of a fragment are the nodes that it expands.
std::vector<uint32_t> ProductionListing::nodes(const Row& row, const Occurrence& occurrence) const {
  const std::vector<uint32_t> expanded = parts(occurrence);
  std::vector<uint32_t> nodes{expanded[0]};
  if (occurrence.weight == 0 || is_rest(occurrence)) return nodes;
  for (uint32_t node : expanded) {
    for (uint32_t at = node + 1; at < row.end(node); at = row.end(at)) nodes.push_back(at);
  }
  std::sort(nodes.begin(), nodes.end());
  return nodes;
}

}  // namespace dtk::sparse
