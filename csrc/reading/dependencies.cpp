#include "reading/dependencies.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "brackets.hpp"
#include "hash.hpp"
#include "reading/text.hpp"

namespace dtk {
namespace {

std::optional<std::string> fault_of(const Word& word, size_t words) {
  if (word.form.empty() || word.tag.empty() || word.relation.empty()) {
    return "the word's form, tag or relation is empty";
  }
  if (word.head > words) {
    return "the head " + std::to_string(word.head) + " is not a word of this sentence";
  }
  return std::nullopt;
}

// From 1 to 8 bytes as a little-endian number, with no loop whose end would be mispredicted.
uint64_t as_number(std::string_view label) {
  const size_t size = label.size();
  const auto byte = [&](size_t at) { return uint64_t{uint8_t(label[at])} << 8 * at; };
  if (size < 4) return byte(0) | byte(size / 2) | byte(size - 1);
  uint32_t first, last;
  std::memcpy(&first, label.data(), 4);
  std::memcpy(&last, label.data() + size - 4, 4);
  return first | uint64_t{last} << 8 * (size - 4);
}

}  // namespace

// As `escape` in dtk/trees/tree.py.
uint32_t DependencyTree::intern(std::string_view label, Forest& forest) {
  if (label.size() <= 8) {
    // White space and brackets are all below '*'.
    constexpr uint64_t kOnes = 0x0101010101010101;
    const uint64_t bytes = as_number(label), used = ~uint64_t{0} >> 8 * (8 - label.size());
    if (((bytes - kOnes * '*') & ~bytes & kOnes * 0x80 & used) == 0) {
      return forest.vocabulary.intern(label, short_label_hash(bytes, label.size()));
    }
  } else if (std::all_of(label.begin(), label.end(), [](char c) { return uint8_t(c) > ')'; })) {
    return forest.vocabulary.intern(label);
  }
  escaped_.clear();
  for (char c : label) {
    if (c == '(' || c == ')') {
      escaped_ += c == '(' ? "-LRB-" : "-RRB-";
    } else if (is_space(c)) {
      escaped_ += "\xc2\xa0";
    } else {
      escaped_ += c;
    }
  }
  return forest.vocabulary.intern(escaped_);
}

std::optional<WordFault> DependencyTree::add(const std::vector<Word>& words, Origin origin,
                                             Forest& forest) {
  if (auto fault = add_nodes(words, forest)) {
    forest.truncate(forest.rows());
    return fault;
  }
  forest.close_row(origin);
  if (!std::is_sorted(order_.begin(), order_.end()))
    forest.set_word_order(forest.rows() - 1, order_);
  return std::nullopt;
}

std::optional<WordFault> DependencyTree::add_nodes(const std::vector<Word>& words, Forest& forest) {
  const size_t count = words.size();
  if (3 * count >= kMaxRowNodes) return WordFault{0, "the sentence has too many words"};
  for (size_t i = 0; i < count; ++i) {
    if (auto cause = fault_of(words[i], count)) return WordFault{i, std::move(*cause)};
  }
  first_dependent_.assign(count + 1, 0);
  next_sibling_.resize(count + 1);
  reached_.assign(count + 1, false);
  for (size_t i = count; i > 0; --i) {
    next_sibling_[i] = std::exchange(first_dependent_[words[i - 1].head], i);
  }

  const size_t root = forest.labels.size();
  const bool has_roots = first_dependent_[0] && next_sibling_[first_dependent_[0]];
  size_t longest = 0;
  order_.clear();
  const auto add_node = [&](std::string_view label, uint32_t size, int32_t mark = kNoWord) {
    const uint32_t id = intern(label, forest);
    if (centred_) {
      forest.add_marked_node(id, size, mark);
    } else {
      forest.add_node(id, size);
    }
    longest = std::max(longest, forest.vocabulary[id].size());
  };
  if (has_roots) add_node("ROOT", 0);
  open_.assign(1, {0, root, true});
  while (!open_.empty()) {
    Open& top = open_.back();
    const size_t dependent = first_dependent_[top.word];
    if (!top.has_own_tag && (dependent == 0 || (!centred_ && dependent > top.word))) {
      const Word& word = words[top.word - 1];
      add_node(word.tag, centred_ ? 1 : 2);
      add_node(centred_ ? word.relation : word.form, 1);
      top.has_own_tag = true;
      if (!centred_) order_.push_back(uint32_t(top.word - 1));
      if (longest > kMaxLabelBytes) return WordFault{top.word - 1, label_too_long()};
    } else if (dependent != 0) {
      first_dependent_[top.word] = next_sibling_[dependent];
      reached_[dependent] = true;
      open_.push_back({dependent, forest.labels.size(), false});
      const Word& word = words[dependent - 1];
      add_node(centred_ ? word.form : word.relation, 0, int32_t(dependent - 1));
      if (centred_ && longest > kMaxLabelBytes) return WordFault{dependent - 1, label_too_long()};
    } else {
      if (top.word || has_roots) forest.sizes[top.node] = uint32_t(forest.sizes.size() - top.node);
      open_.pop_back();
    }
  }
  const size_t unreached =
      std::find(reached_.begin() + 1, reached_.end(), false) - reached_.begin();
  if (unreached > count) return std::nullopt;
  return WordFault{unreached - 1, "the heads form a cycle: this word leads to no root"};
}

}  // namespace dtk
