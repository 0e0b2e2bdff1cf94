#include "prune.hpp"

#include <algorithm>

namespace dtk {
namespace {

bool is_hidden(const Pruning& pruning, size_t node) {
  return !pruning.hidden.empty() && pruning.hidden[node];
}

// The tag of a word in a centred row, if it has not taken the word's place.
std::optional<uint32_t> centred_tag(const Row& row, uint32_t word) {
  std::optional<uint32_t> tag;
  for (uint32_t child = word + 1; child < row.end(word) - 1; child = row.end(child)) {
    if (row.is_leaf(child)) tag = child;
  }
  return tag;
}

class PlainPruner {
 public:
  PlainPruner(const Forest& forest, const Pruning& pruning, Forest& pruned)
      : forest_(forest),
        pruning_(pruning),
        pruned_(pruned),
        drops_labels_(std::count(pruning.inner.begin(), pruning.inner.end(), std::nullopt) > 0),
        ids_(2 * forest.vocabulary.size(), kUnknown) {
    if (pruning.programs) programs_.emplace(forest, *pruning.programs);
  }

  void add(size_t r) {
    const Row row = forest_.row(r);
    if (programs_ && programs_->is_program(r)) {
      programs_->find_hidden(r, hidden_);
    } else {
      hidden_.resize(row.nodes);
      for (uint32_t node = 0; node < row.nodes; ++node) {
        hidden_[node] = row.is_leaf(node) && is_hidden(pruning_, forest_.starts[r] + node);
      }
    }
    sizes_.resize(row.nodes);
    left_.resize(row.nodes);
    const uint32_t count = drops_labels_ ? count_with_drops(row) : count_without_drops(row);
    const size_t first = pruned_.labels.size();
    pruned_.labels.resize(first + count);
    pruned_.sizes.resize(first + count);
    for (uint32_t at = 0; at < count; ++at) {
      const uint32_t node = left_[at];
      uint32_t& id = ids_[2 * size_t(row.labels[node]) + row.is_leaf(node)];
      if (id == kUnknown) id = intern(row.labels[node], row.is_leaf(node));
      pruned_.labels[first + at] = id;
      pruned_.sizes[first + at] = sizes_[node];
    }
  }

  // The size of what is left of each subtree of the last row.
  const std::vector<uint32_t>& sizes() const { return sizes_; }

 private:
  static constexpr uint32_t kUnknown = UINT32_MAX;

  // These two fill sizes_ and left_, and return how many nodes are left.
  uint32_t count_with_drops(const Row& row) {
    for (uint32_t node = row.nodes; node-- > 0;) {
      sizes_[node] = row.is_leaf(node) && !hidden_[node];
      if (row.is_leaf(node) || hidden_[node] || !pruning_.inner.at(row.labels[node])) continue;
      bool stays = false;
      for (uint32_t child = node + 1; child < row.end(node); child = row.end(child)) {
        stays |= sizes_[child] > 0 || hidden_[child];
        sizes_[node] += sizes_[child];
      }
      sizes_[node] += stays;
    }
    uint32_t count = 0;
    for (uint32_t node = 0; node < row.nodes; node = sizes_[node] ? node + 1 : row.end(node)) {
      if (sizes_[node]) left_[count++] = node;
    }
    return count;
  }

  // It has no branches on the tree's shape, which makes it several times as fast.
  uint32_t count_without_drops(const Row& row) {
    left_before_.resize(row.nodes + 1);
    uint32_t count = 0;
    for (uint32_t node = 0; node < row.nodes; ++node) {
      left_before_[node] = count;
      left_[count] = node;
      count += !hidden_[node];
    }
    left_before_[row.nodes] = count;
    for (uint32_t node = 0; node < row.nodes; ++node) {
      sizes_[node] = left_before_[row.end(node)] - left_before_[node];
    }
    return count;
  }

  uint32_t intern(uint32_t id, bool is_word) {
    Vocabulary& labels = pruned_.vocabulary;
    if (is_word && !pruning_.words.empty()) return labels.intern(pruning_.words.at(id));
    if (!is_word && !pruning_.inner.empty()) return labels.intern(*pruning_.inner.at(id));
    return labels.intern(forest_.vocabulary, id);
  }

  const Forest& forest_;
  const Pruning& pruning_;
  Forest& pruned_;
  const bool drops_labels_;
  std::optional<Programs> programs_;
  std::vector<uint32_t> ids_;  // in pruned_: of each label as an inner node, and then as a word
  // By node of the row, but left_, which lists those that stay.
  std::vector<uint8_t> hidden_;
  std::vector<uint32_t> sizes_, left_, left_before_;
};

// The word order of what PlainPruner left of a row, given its `sizes` and the row's places by node.
// A node that became a leaf stands where the first of its own words stood.
WordOrder order_left(const Row& row, const std::vector<uint32_t>& sizes,
                     const std::vector<uint32_t>& places) {
  WordOrder order;
  for (uint32_t node = 0; node < row.nodes; node = sizes[node] ? node + 1 : row.end(node)) {
    if (sizes[node] != 1) continue;
    uint32_t place = row.is_leaf(node) ? places[node] : UINT32_MAX;
    for (uint32_t child = node + 1; child < row.end(node); child = row.end(child)) {
      if (row.is_leaf(child)) place = std::min(place, places[child]);
    }
    order.push_back(place);
  }
  // The words that were removed left gaps.
  WordOrder sorted = order;
  std::sort(sorted.begin(), sorted.end());
  for (uint32_t& place : order) {
    place = uint32_t(std::lower_bound(sorted.begin(), sorted.end(), place) - sorted.begin());
  }
  return order;
}

class CentredPruner {
 public:
  explicit CentredPruner(const Pruning& pruning) : pruning_(pruning) {}

  void add(const Row& row, size_t first, const int32_t* marks, Forest& pruned) {
    row_ = row;
    marks_ = marks;
    left_.assign(row.nodes, {});
    for (uint32_t node = 0; node < row.nodes; ++node) left_[node].label = as_inner(node);
    for (uint32_t node = 0; node < row.nodes; ++node) {
      if (marks[node] != kNoWord) decide_word(node, is_hidden(pruning_, first + node));
    }
    for (uint32_t node = row.nodes; node-- > 0;) count(node);
    for (uint32_t node = 0; node < row.nodes; node = left_[node].size ? node + 1 : row.end(node)) {
      const Left& left = left_[node];
      if (left.size == 0 || !left.label) continue;
      const int32_t mark = left.label == &root_ ? kNoWord : marks[node];
      pruned.add_marked_node(pruned.vocabulary.intern(*left.label), left.size, mark);
    }
  }

 private:
  // What is left of a subtree.
  struct Left {
    const std::string* label = nullptr;  // of its top node, if that stays
    bool lifts_dependents = false;       // the top node goes, but not those below it
    bool has_head = false;
    uint32_t size = 0, trees = 0;
  };

  const std::string* as_inner(uint32_t node) const {
    const auto& label = pruning_.inner.at(row_.labels[node]);
    return label ? &*label : nullptr;
  }

  // Also decides on its tag and its relation.
  void decide_word(uint32_t word, bool hides) {
    const uint32_t relation = row_.end(word) - 1;
    const uint32_t tag = centred_tag(row_, word).value_or(word);
    for (uint32_t child = word + 1; child < relation; child = row_.end(child)) {
      left_[child].has_head = true;
    }
    Left& left = left_[word];
    if (!as_inner(relation)) {
      left.label = nullptr;
    } else if (!as_inner(tag)) {
      left.label = left_[relation].label = nullptr;
      left.lifts_dependents = true;
    } else if (hides) {
      left_[tag].label = nullptr;
      left.label = as_inner(tag);
    } else {
      left.label = &pruning_.words.at(row_.labels[word]);
    }
  }

  // After its children.
  void count(uint32_t node) {
    Left& left = left_[node];
    if (!left.label && !left.lifts_dependents) return;
    for (uint32_t child = node + 1; child < row_.end(node); child = row_.end(child)) {
      left.size += left_[child].size;
      left.trees += left_[child].trees;
    }
    if (left.lifts_dependents && !left.has_head && left.trees > 1) left.label = &root_;
    const bool joins_nothing = marks_[node] == kNoWord && row_.sizes[node] > 1 && left.size == 0;
    if (!left.label || joins_nothing) return;
    left.size += 1;
    left.trees = 1;
  }

  const Pruning& pruning_;
  const std::string root_ = "ROOT";  // above the dependents of a root that is removed
  Row row_{};
  const int32_t* marks_ = nullptr;
  std::vector<Left> left_;
};

}  // namespace

Forest prune(const Forest& forest, const Pruning& pruning) {
  Forest pruned;
  pruned.sources = forest.sources;
  // Room that stays unused is never touched.
  pruned.labels.reserve(forest.labels.size());
  pruned.sizes.reserve(forest.labels.size());
  PlainPruner plain(forest, pruning, pruned);
  CentredPruner centred(pruning);
  for (size_t r = 0; r < forest.rows(); ++r) {
    if (const int32_t* marks = forest.marks_of(r)) {
      centred.add(forest.row(r), forest.starts[r], marks, pruned);
    } else {
      plain.add(r);
    }
    pruned.close_row(forest.origins[r]);
    if (forest.word_order(r)) {
      pruned.set_word_order(r, order_left(forest.row(r), plain.sizes(), forest.places_by_node(r)));
    }
  }
  return pruned;
}

TaggedWords tagged_words(const Forest& forest) {
  TaggedWords found;
  std::vector<uint32_t> ancestors;
  for (size_t r = 0; r < forest.rows(); ++r) {
    const Row row = forest.row(r);
    const int32_t* marks = forest.marks_of(r);
    const auto add = [&](uint32_t word, uint32_t tag) {
      found.words.push_back(int64_t(forest.starts[r] + word));
      found.tags.push_back(int64_t(forest.starts[r] + tag));
    };
    ancestors.clear();
    for (uint32_t node = 0; node < row.nodes; ++node) {
      while (!ancestors.empty() && row.end(ancestors.back()) <= node) ancestors.pop_back();
      if (marks) {
        if (marks[node] != kNoWord) add(node, centred_tag(row, node).value_or(row.end(node) - 1));
      } else if (!row.is_leaf(node)) {
        ancestors.push_back(node);
      } else if (!ancestors.empty()) {
        add(node, ancestors.back());
      }
    }
  }
  return found;
}

}  // namespace dtk
