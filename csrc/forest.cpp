#include "forest.hpp"

#include <algorithm>

#include "hash.hpp"

namespace dtk {

uint32_t Vocabulary::intern(std::string_view label) { return intern(label, label_hash(label)); }

std::optional<uint32_t> Vocabulary::find(std::string_view label) const {
  const uint32_t entry = slots_[slot_of(label, label_hash(label))];
  return entry ? std::optional(entry - 1) : std::nullopt;
}

uint32_t Vocabulary::add(std::string_view label, uint64_t hash, size_t slot) {
  // No character below U+0300, whose first byte is 0xCC, takes part in composition.
  if (std::any_of(label.begin(), label.end(), [](char c) { return uint8_t(c) >= 0xCC; })) {
    may_compose_.push_back(uint32_t(size()));
  }
  text_.append(label);
  starts_.push_back(text_.size());
  hashes_.push_back(hash);
  slots_[slot] = uint32_t(size());
  if (4 * size() >= slots_.size()) grow();
  return uint32_t(size() - 1);
}

std::vector<uint32_t> Vocabulary::intern_all(const Vocabulary& other) {
  std::vector<uint32_t> ids(other.size());
  // A large vocabulary is far from the processor. A label's slot is fetched, and then its entry.
  constexpr uint32_t kAhead = 8;
  const auto slot = [&](uint32_t id) { return &slots_[other.hash(id) & (slots_.size() - 1)]; };
  for (uint32_t id = 0; id < ids.size(); ++id) {
    if (id + 2 * kAhead < ids.size()) {
      __builtin_prefetch(slot(id + 2 * kAhead));
      if (const uint32_t entry = *slot(id + kAhead)) {
        __builtin_prefetch(&hashes_[entry - 1]);
        __builtin_prefetch(&starts_[entry - 1]);
      }
    }
    ids[id] = intern(other, id);
  }
  return ids;
}

void Vocabulary::grow() {
  slots_.assign((size() < 4096 ? 8 : 2) * slots_.size(), 0);
  const size_t mask = slots_.size() - 1;
  for (uint32_t id = 0; id < size(); ++id) {
    size_t slot = hashes_[id] & mask;
    while (slots_[slot]) slot = (slot + 1) & mask;
    slots_[slot] = id + 1;
  }
}

bool Forest::set_word_order(size_t r, WordOrder order) {
  const Row trees = row(r);
  const size_t leaves = std::count(trees.sizes, trees.sizes + trees.nodes, 1u);
  if (marks_of(r) || order.size() != leaves) return false;
  std::vector<bool> is_taken(leaves);
  for (uint32_t place : order) {
    if (place >= leaves || is_taken[place]) return false;
    is_taken[place] = true;
  }
  if (std::is_sorted(order.begin(), order.end())) {
    word_orders.erase(r);
  } else {
    word_orders.insert_or_assign(word_orders.end(), r, std::move(order));
  }
  return true;
}

std::vector<uint32_t> Forest::places_by_node(size_t r) const {
  const WordOrder* order = word_order(r);
  if (!order) return {};
  const Row trees = row(r);
  std::vector<uint32_t> places(trees.nodes);
  for (uint32_t node = 0, leaf = 0; node < trees.nodes; ++node) {
    if (trees.is_leaf(node)) places[node] = (*order)[leaf++];
  }
  return places;
}

void Forest::close_row(Origin origin) {
  starts.push_back(labels.size());
  origins.push_back(origin);
  if (!marks.empty()) marks.resize(labels.size(), kUnmarked);
}

void Forest::truncate(size_t count) {
  origins.resize(count);
  starts.resize(count + 1);
  labels.resize(starts.back());
  sizes.resize(starts.back());
  if (!marks.empty()) marks.resize(starts.back(), kUnmarked);
  word_orders.erase(word_orders.lower_bound(count), word_orders.end());
}

// Growing copies every node to new memory, while room that stays unused is never touched.
void Forest::make_ample_room(size_t more_nodes) {
  constexpr size_t kFewNodes = 1 << 20;
  const size_t nodes = labels.size() + more_nodes;
  if (nodes <= labels.capacity() || nodes > kFewNodes) return;
  labels.reserve(8 * nodes);
  sizes.reserve(8 * nodes);
}

void Forest::append(const Forest& other) {
  const std::vector<uint32_t> label_ids = vocabulary.intern_all(other.vocabulary);
  const std::vector<uint32_t> source_ids = sources.intern_all(other.sources);
  const size_t first = labels.size();
  sizes.insert(sizes.end(), other.sizes.begin(), other.sizes.end());
  labels.insert(labels.end(), other.labels.begin(), other.labels.end());
  for (size_t node = first; node < labels.size(); ++node) labels[node] = label_ids[labels[node]];
  if (!marks.empty() || !other.marks.empty()) {
    marks.resize(first, kUnmarked);
    marks.insert(marks.end(), other.marks.begin(), other.marks.end());
    marks.resize(labels.size(), kUnmarked);
  }
  for (const auto& [r, order] : other.word_orders) {
    word_orders.emplace_hint(word_orders.end(), rows() + r, order);
  }
  for (size_t r = 0; r < other.rows(); ++r) {
    starts.push_back(first + other.starts[r + 1]);
    origins.push_back(other.origins[r]);
    origins.back().source = source_ids[other.origins[r].source];
  }
}

void Forest::append(const Forest& other, const std::vector<size_t>& rows) {
  // Each label is looked up once, unless the rows are too few to pay for a table of all labels.
  constexpr uint32_t kUnknown = UINT32_MAX;
  const bool many = 256 * rows.size() >= other.vocabulary.size();
  std::vector<uint32_t> ids(many ? other.vocabulary.size() : 0, kUnknown);
  if (labels.empty()) {
    size_t nodes = 0;
    for (size_t r : rows) nodes += other.row(r).nodes;
    labels.reserve(nodes);
    sizes.reserve(nodes);
  }
  for (size_t r : rows) {
    if (const int32_t* first = other.marks_of(r)) {
      marks.resize(labels.size(), kUnmarked);
      marks.insert(marks.end(), first, first + other.row(r).nodes);
    }
    const Row given = other.row(r);
    sizes.insert(sizes.end(), given.sizes, given.sizes + given.nodes);
    const auto added = labels.insert(labels.end(), given.labels, given.labels + given.nodes);
    std::transform(added, labels.end(), added, [&](uint32_t label) {
      if (!many) return vocabulary.intern(other.vocabulary, label);
      if (ids[label] == kUnknown) ids[label] = vocabulary.intern(other.vocabulary, label);
      return ids[label];
    });
    if (const WordOrder* order = other.word_order(r)) {
      word_orders.emplace_hint(word_orders.end(), this->rows(), *order);
    }
    close_row(other.origins[r]);
    origins.back().source = sources.intern(other.sources, other.origins[r].source);
  }
}

void Forest::add_words(size_t r, std::vector<int64_t>& nodes) const {
  const size_t first = nodes.size();
  const bool is_centred = marks_of(r);
  for (size_t node = starts[r]; node < starts[r + 1]; ++node) {
    if (is_centred ? marks[node] != kNoWord : sizes[node] == 1) nodes.push_back(int64_t(node));
  }
  if (const WordOrder* order = word_order(r)) {
    const std::vector<int64_t> leaves(nodes.begin() + first, nodes.end());
    for (size_t leaf = 0; leaf < leaves.size(); ++leaf)
      nodes[first + (*order)[leaf]] = leaves[leaf];
  } else if (is_centred && has_word_order(r)) {
    std::sort(nodes.begin() + first, nodes.end(),
              [&](int64_t a, int64_t b) { return marks[a] < marks[b]; });
  }
}

bool Forest::has_word_order(size_t r) const {
  const int32_t* first = marks_of(r);
  return !first || std::count(first, first + row(r).nodes, kUnplacedWord) == 0;
}

bool Forest::has_fragments(size_t r) const {
  const Row trees = row(r);
  return std::any_of(trees.sizes, trees.sizes + trees.nodes, [](uint32_t n) { return n > 1; });
}

std::string Forest::print(size_t r) const {
  const Row trees = row(r);
  if (trees.nodes == 0) return "()";
  std::string text;
  std::vector<uint32_t> open;  // where each open bracket ends
  for (uint32_t node = 0; node < trees.nodes; ++node) {
    if (node > 0) text += ' ';
    if (open.empty() || !trees.is_leaf(node)) {
      text += '(';
      open.push_back(trees.end(node));
    }
    text += vocabulary[trees.labels[node]];
    for (; !open.empty() && open.back() == node + 1; open.pop_back()) text += ')';
  }
  return text;
}

}  // namespace dtk
