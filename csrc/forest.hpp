// Many trees in a few flat arrays.
//
// Nodes stand in preorder. Node n has a label id and the size of its subtree, so its first child is
// n + 1 and its next sibling is n + size. For (NP (DT the) (NN chef)):
//
//   label  NP  DT  the  NN  chef
//   size    5   2    1   2     1
//
// A row is what becomes one vector: a run of whole trees. That is one tree as a rule, none for a
// failed parse, and several for an example whose sentences are summed.
//
// As a rule a row's words are its leaves, in order. There are two exceptions, and no row is both.
//
// Where the arcs of a dependency tree cross, its leaves leave the sentence's order. Such a row has
// a word order: each leaf's place in the sentence. For "A man came who sang":
//
//   leaf   A  man  who  sang  came
//   place  0    1    3     4     2
//
// A row of dependency trees that are centred on words has them at inner nodes, so each of its nodes
// has a mark. A word's mark is its place in the sentence, which only sorts it: these places may
// have gaps. For (naps (She PRON nsubj) VERB root):
//
//   label  naps  She  PRON     nsubj    VERB     root
//   mark      1    0  kNoWord  kNoWord  kNoWord  kNoWord
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dtk {

constexpr size_t kMaxRowNodes = 5'000'000;
constexpr size_t kMaxLabelBytes = 65'536;

// The marks that are no places. dtk/trees/tree.py knows that they are negative.
constexpr int32_t kNoWord = -1;
constexpr int32_t kUnplacedWord = -2;  // its source did not tell the order
constexpr int32_t kUnmarked = -3;      // a node of a row that is not centred

class Vocabulary {
 public:
  uint32_t intern(std::string_view label);
  // `hash` is its label_hash.
  uint32_t intern(std::string_view label, uint64_t hash) {
    const size_t slot = slot_of(label, hash);
    return slots_[slot] ? slots_[slot] - 1 : add(label, hash, slot);
  }
  uint32_t intern(const Vocabulary& other, uint32_t id) {
    return intern(other[id], other.hash(id));
  }
  // The id here of each label of `other`.
  std::vector<uint32_t> intern_all(const Vocabulary& other);

  std::optional<uint32_t> find(std::string_view label) const;
  // The labels that Unicode's composition could change.
  const std::vector<uint32_t>& may_compose() const { return may_compose_; }
  size_t size() const { return hashes_.size(); }
  uint64_t hash(uint32_t id) const { return hashes_[id]; }
  std::string_view operator[](uint32_t id) const {
    return {text_.data() + starts_[id], starts_[id + 1] - starts_[id]};
  }

 private:
  // The label's slot, or the free one that it would get.
  size_t slot_of(std::string_view label, uint64_t hash) const {
    const size_t mask = slots_.size() - 1;
    size_t slot = hash & mask;
    for (; slots_[slot]; slot = (slot + 1) & mask) {
      const uint32_t id = slots_[slot] - 1;
      if (hashes_[id] != hash || (*this)[id].size() != label.size()) continue;
      if (label.size() <= 8 || (*this)[id] == label) break;  // see short_label_hash
    }
    return slot;
  }
  uint32_t add(std::string_view label, uint64_t hash, size_t slot);
  void grow();

  std::string text_;
  std::vector<size_t> starts_{0};
  std::vector<uint64_t> hashes_;
  std::vector<uint32_t> may_compose_;
  // Open addressing: id + 1, or 0 where free.
  std::vector<uint32_t> slots_ = std::vector<uint32_t>(8);
};

struct Row {
  const uint32_t* labels;
  const uint32_t* sizes;
  uint32_t nodes;

  // The leaves are the words, unless the row is centred.
  bool is_leaf(uint32_t node) const { return sizes[node] == 1; }
  // One past the last node under `node`: its next sibling, if it has one.
  uint32_t end(uint32_t node) const { return node + sizes[node]; }
};

// Where a row was read, for errors and warnings.
struct Origin {
  uint32_t source;  // an id in Forest::sources
  uint64_t line;
};

// For each leaf of a row, from left to right, its place in the sentence, counted from 0.
using WordOrder = std::vector<uint32_t>;

struct Forest {
  Vocabulary vocabulary, sources;
  std::vector<uint32_t> labels, sizes;      // one a node
  std::vector<size_t> starts{0};            // row r has nodes starts[r] up to starts[r + 1]
  std::vector<Origin> origins;              // one a row
  std::vector<int32_t> marks;               // one a node, or none if no row is centred
  std::map<size_t, WordOrder> word_orders;  // by row, for those whose leaves are out of order

  size_t rows() const { return origins.size(); }
  Row row(size_t r) const {
    return {labels.data() + starts[r], sizes.data() + starts[r],
            uint32_t(starts[r + 1] - starts[r])};
  }

  // Null unless the row is centred.
  const int32_t* marks_of(size_t r) const {
    const bool is_marked = !marks.empty() && starts[r] < starts[r + 1];
    return is_marked && marks[starts[r]] != kUnmarked ? &marks[starts[r]] : nullptr;
  }

  // Null if the row's leaves stand in order, or it is centred.
  const WordOrder* word_order(size_t r) const {
    const auto found = word_orders.find(r);
    return found == word_orders.end() ? nullptr : &found->second;
  }
  // Returns false, and changes nothing, unless `order` gives each leaf its own place with no gaps.
  // A centred row takes none.
  bool set_word_order(size_t r, WordOrder order);
  // The word order by node, with 0 for an inner node. Empty if the row has none.
  std::vector<uint32_t> places_by_node(size_t r) const;

  void add_node(uint32_t label, uint32_t size) {
    labels.push_back(label);
    sizes.push_back(size);
  }
  // For every node of a centred row.
  void add_marked_node(uint32_t label, uint32_t size, int32_t mark) {
    marks.resize(labels.size(), kUnmarked);
    marks.push_back(mark);
    add_node(label, size);
  }
  // Makes a row of the nodes added since the last row.
  void close_row(Origin origin);
  // Keeps the first `count` rows and no node beyond them.
  void truncate(size_t count);
  // For a forest that is likely to grow much further.
  void make_ample_room(size_t more_nodes);
  void append(const Forest& other);
  void append(const Forest& other, const std::vector<size_t>& rows);

  // Appends the row's words to `nodes`, as indices into `labels`. They come in the sentence's
  // order, or in preorder where that is unknown.
  void add_words(size_t r, std::vector<int64_t>& nodes) const;
  // False for a row that was read from centred brackets, which do not show the order.
  bool has_word_order(size_t r) const;
  // False for a row of bare words or of nothing, whose vector is zero.
  bool has_fragments(size_t r) const;
  // The row in brackets on one line. A bare word is "(word)", and no tree at all is "()".
  std::string print(size_t r) const;
};

}  // namespace dtk
