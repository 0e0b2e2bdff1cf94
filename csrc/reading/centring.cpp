#include "reading/centring.hpp"

#include <algorithm>
#include <iterator>
#include <optional>

#include "brackets.hpp"
#include "reading/text.hpp"

namespace dtk {
namespace {

// X is what hide_labels makes of the other two.
bool is_joining_label(std::string_view label) {
  return label == "S" || label == "ROOT" || label == "X";
}

// A short constituency tree, such as (S (NP (PRP We)) (VP (VBD ate)) (. .)), can have the very
// shape of a dependency tree. Only its labels give it away.
bool is_penn_phrase(std::string_view label) {
  constexpr std::string_view kPhrases[] = {"ADJP", "ADVP", "FRAG", "INTJ",   "LST",    "NP",
                                           "PP",   "QP",   "S",    "SBAR",   "SBARQ",  "SINV",
                                           "SQ",   "UCP",  "VP",   "WHADJP", "WHADVP", "WHNP"};
  const std::string_view plain = label.substr(0, label.find_first_of("-="));
  return std::find(std::begin(kPhrases), std::end(kPhrases), plain) != std::end(kPhrases);
}

bool has_lower_case(std::string_view label) {
  return std::any_of(label.begin(), label.end(), [](char c) { return c >= 'a' && c <= 'z'; });
}

// KeLP's view of the words alone can have either shape, with words in the place of other labels.
bool is_kelp_word(std::string_view label) { return starts_with(label, "LEX##"); }

// Adds a row's nodes to a forest that has the same vocabulary.
class Centring {
 public:
  explicit Centring(Forest& forest) : forest_(forest) {}

  // Closes no row. If a node fits neither shape it is returned, and the caller drops what was
  // added. `places` are those of Forest::places_by_node.
  std::optional<uint32_t> add(const Row& row, std::vector<uint32_t> places) {
    row_ = row;
    places_ = std::move(places);
    words_ = 0;
    for (uint32_t node = 0; node < row.nodes;) {
      if (row.is_leaf(node)) {  // a failed parse, such as (S)
        ++node;
      } else if (is_joining(node)) {
        forest_.add_marked_node(row.labels[node], row.sizes[node], kNoWord);
        ++node;
      } else {
        if (auto misfit = children_of(node).leaves ? keep(node) : convert(node)) return misfit;
        node = row.end(node);
      }
    }
    return std::nullopt;
  }

 private:
  struct Children {
    uint32_t leaves = 0, tagged_words = 0;  // a tagged word is (tag form)
  };

  // A word whose dependents are being converted.
  struct Open {
    uint32_t relation;  // its node in the row
    size_t word;        // its node in the forest
    uint32_t tag;       // a label
  };

  std::string_view label(uint32_t node) const { return forest_.vocabulary[row_.labels[node]]; }

  // Gives the next word its place in the sentence. `leaf` is a leaf of that word's own.
  int32_t place(uint32_t leaf) { return places_.empty() ? words_++ : int32_t(places_[leaf]); }

  Children children_of(uint32_t node) const {
    Children children;
    for (uint32_t child = node + 1; child < row_.end(node); child = row_.end(child)) {
      children.leaves += row_.sizes[child] == 1;
      children.tagged_words += row_.sizes[child] == 2;
    }
    return children;
  }

  bool is_joining(uint32_t node) const {
    const Children children = children_of(node);
    return children.leaves == 0 && children.tagged_words == 0 && is_joining_label(label(node));
  }

  bool is_centred_word(uint32_t node) const {
    if (children_of(node).leaves != 2) return false;
    const uint32_t tag = row_.end(node) - 2;
    uint32_t child = node + 1;
    while (!row_.is_leaf(child)) child = row_.end(child);
    const bool is_phrase = is_penn_phrase(label(node)) && has_lower_case(label(tag));  // (NP a dog)
    return child == tag && !is_phrase && !is_kelp_word(label(tag));
  }

  bool is_relation(uint32_t node) const {
    const Children children = children_of(node);
    if (children.leaves != 0 || children.tagged_words != 1) return false;
    return !is_penn_phrase(label(node)) && !is_kelp_word(label(node));
  }

  std::optional<uint32_t> keep(uint32_t root) {
    const bool is_one_word = row_.sizes[root] == 3;
    for (uint32_t node = root; node < row_.end(root); ++node) {
      int32_t mark = kNoWord;
      if (!row_.is_leaf(node)) {
        if (!is_centred_word(node)) return node;
        mark = is_one_word ? place(node + 1) : kUnplacedWord;
      }
      forest_.add_marked_node(row_.labels[node], row_.sizes[node], mark);
    }
    return std::nullopt;
  }

  // A word has three nodes in either shape, so each subtree keeps its size.
  std::optional<uint32_t> convert(uint32_t root) {
    open_.clear();
    for (uint32_t node = root; node < row_.end(root);) {
      if (node != root && row_.sizes[node] == 2) {
        Open& head = open_.back();
        head.tag = row_.labels[node];
        forest_.labels[head.word] = row_.labels[node + 1];
        forest_.marks[head.word] = place(node + 1);
        node += 2;
      } else {
        if (!is_relation(node)) return node;
        open_.push_back({node, forest_.labels.size(), 0});
        forest_.add_marked_node(0, row_.sizes[node], kNoWord);  // its form comes later
        ++node;
      }
      for (; !open_.empty() && row_.end(open_.back().relation) == node; open_.pop_back()) {
        forest_.add_marked_node(open_.back().tag, 1, kNoWord);
        forest_.add_marked_node(row_.labels[open_.back().relation], 1, kNoWord);
      }
    }
    return std::nullopt;
  }

  Forest& forest_;
  Row row_{};
  std::vector<uint32_t> places_;
  int32_t words_ = 0;  // that have a place so far
  std::vector<Open> open_;
};

std::string misfit_cause(std::string_view label) {
  return "only a dependency tree can be centred on its words, but " + quoted_start(label) +
         (is_penn_phrase(label)
              ? " is the label of a constituent"
              : " heads neither (relation ... (tag word) ...) nor (word ... tag relation)");
}

// The rows from `first_row` on, which leave the forest. Their ids are still those of the forest.
Forest take_rows(Forest& forest, size_t first_row) {
  const size_t first = forest.starts[first_row], end = forest.starts.back();
  Forest taken;
  taken.labels.assign(forest.labels.begin() + first, forest.labels.begin() + end);
  taken.sizes.assign(forest.sizes.begin() + first, forest.sizes.begin() + end);
  if (!forest.marks.empty()) {
    taken.marks.assign(forest.marks.begin() + first, forest.marks.begin() + end);
  }
  for (size_t r = first_row; r < forest.rows(); ++r) {
    if (const WordOrder* order = forest.word_order(r)) taken.word_orders[r - first_row] = *order;
    taken.starts.push_back(forest.starts[r + 1] - first);
    taken.origins.push_back(forest.origins[r]);
  }
  forest.truncate(first_row);
  return taken;
}

}  // namespace

std::vector<std::pair<size_t, std::string>> centre_rows(Forest& forest, size_t first_row) {
  const Forest given = take_rows(forest, first_row);
  std::vector<std::pair<size_t, std::string>> faults;
  Centring centring(forest);
  for (size_t r = 0; r < given.rows(); ++r) {
    const Row row = given.row(r);
    if (const int32_t* marks = given.marks_of(r)) {
      for (uint32_t node = 0; node < row.nodes; ++node) {
        forest.add_marked_node(row.labels[node], row.sizes[node], marks[node]);
      }
    } else if (const auto misfit = centring.add(row, given.places_by_node(r))) {
      forest.truncate(forest.rows());
      faults.emplace_back(forest.rows(), misfit_cause(forest.vocabulary[row.labels[*misfit]]));
    }
    forest.close_row(given.origins[r]);
  }
  return faults;
}

}  // namespace dtk
