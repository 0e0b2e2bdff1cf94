#include "find.hpp"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <numeric>
#include <utility>

#include "hash.hpp"

namespace dtk::find {
namespace {

int64_t plus(int64_t a, int64_t b) { return __builtin_add_overflow(a, b, &a) ? kTooMany : a; }
int64_t times(int64_t a, int64_t b) { return __builtin_mul_overflow(a, b, &a) ? kTooMany : a; }

// Matches a pattern at the nodes of one forest. A *part* is a node of the pattern.
class Matcher {
 public:
  Matcher(const Pattern& pattern, const Forest& forest, WorkerContext& worker)
      : pattern_(pattern), forest_(forest), worker_(worker), parts_(pattern.sizes.size()) {
    for (uint32_t part = 0; part < parts_.size(); ++part) {
      for (int i : {0, 1}) {
        parts_[part].ids[i] = forest.vocabulary.find(pattern.labels[part][i]).value_or(UINT32_MAX);
      }
      const uint32_t end = part + pattern.sizes[part];
      for (uint32_t child = part + 1; child < end; child += pattern.sizes[child]) {
        parts_[part].children.push_back(child);
      }
    }
  }

  // Calls found(node, occurrences) for each node of the row that is the root of any, in preorder.
  template <class Found>
  void scan(size_t r, Found found) {
    const Row row = row_ = forest_.row(r);
    const auto [id, other_id] = parts_[0].ids;
    hashes_.clear();
    for (uint32_t node = 0; node < row.nodes; ++node) {
      if ((row.labels[node] != id && row.labels[node] != other_id) || !fits(0, node)) continue;
      const int64_t occurrences = pattern_.summary          ? is_summarised(r, node)
                                  : pattern_.skips_children ? count_partial(node)
                                                            : is_whole(node);
      if (occurrences) found(node, occurrences);
    }
    worker_.tick(row.nodes);
  }

  // Calls held(node, with_subtree) for what the occurrences that `scan` has just found at `root`
  // cover: a node alone, or with all that is below it.
  template <class Held>
  void trace(uint32_t root, Held held) {
    if (pattern_.summary || !pattern_.skips_children) return held(root, true);
    pairs_[0].is_held = true;
    for (const Pair& pair : pairs_) {
      if (!pair.is_held) continue;
      size_t matched = parts_[pair.part].children.size();  // those from here on fit to the right
      held(pair.node, matched == 0);
      for (size_t i = pair.end; i-- > pair.first;) {
        Pair& below = pairs_[i];
        below.is_held = below.follows_match && below.ways && below.place + 1 >= matched;
        if (below.is_held) matched = std::min<size_t>(matched, below.place);
      }
    }
  }

 private:
  struct Part {
    std::array<uint32_t, 2> ids;  // of its label's spellings
    std::vector<uint32_t> children;
  };

  // A part, and a node that it fits.
  struct Pair {
    uint32_t part, node;
    uint32_t place;              // the part's, among its siblings
    bool follows_match = false;  // its earlier siblings can all be matched to the left
    bool is_held = false;        // by some occurrence of the whole pattern
    size_t first = 0, end = 0;   // the pairs of their children
    int64_t ways = 0;            // to match the part's subtree here
  };

  bool fits(uint32_t part, uint32_t node) const {
    const auto& [ids, children] = parts_[part];
    if (row_.labels[node] != ids[0] && row_.labels[node] != ids[1]) return false;
    if (!children.empty() || pattern_.summary) return !row_.is_leaf(node);
    return pattern_.ends == Ends::kAny || row_.is_leaf(node) == (pattern_.ends == Ends::kLeaves);
  }

  bool is_summarised(size_t r, uint32_t node) {
    if (row_.sizes[node] != pattern_.summary->nodes) return false;
    if (hashes_.empty()) hashes_ = subtree_hashes(forest_, r);
    return hashes_[node] == pattern_.summary->hash;
  }

  // Walks both in preorder. They stay in step while each part has as many children as its node.
  bool is_whole(uint32_t node) {
    for (uint32_t part = 0; part < parts_.size(); ++part) {
      if (!fits(part, node)) return false;
      size_t left = parts_[part].children.size();
      worker_.tick(1 + left);
      if (left == 0) {
        node = row_.end(node);
        continue;
      }
      uint32_t child = node + 1;
      for (; left && child < row_.end(node); child = row_.end(child)) --left;
      if (left || child < row_.end(node)) return false;
      ++node;
    }
    return true;
  }

  // Lists the pairs from the top down, and counts their ways from the bottom up. No pair is met
  // under two roots, so a row takes at most its nodes times the pattern's.
  int64_t count_partial(uint32_t root) {
    pairs_.assign(1, {0, root, 0});
    for (size_t i = 0; i < pairs_.size(); ++i) {
      const std::vector<uint32_t>& wanted = parts_[pairs_[i].part].children;
      const uint32_t node = pairs_[i].node, end = wanted.empty() ? node : row_.end(node);
      pairs_[i].first = pairs_.size();
      for (uint32_t child = node + 1; child < end; child = row_.end(child)) {
        // The last place comes first, so that the sums below use no child for two places.
        for (uint32_t place = uint32_t(wanted.size()); place-- > 0;) {
          if (fits(wanted[place], child)) pairs_.push_back({wanted[place], child, place});
        }
        worker_.tick(4 * wanted.size());
      }
      pairs_[i].end = pairs_.size();
    }
    for (auto pair = pairs_.rbegin(); pair != pairs_.rend(); ++pair) {
      ways_.assign(parts_[pair->part].children.size() + 1, 0);
      ways_[0] = 1;
      for (size_t i = pair->first; i < pair->end; ++i) {
        Pair& below = pairs_[i];
        below.follows_match = ways_[below.place] > 0;
        int64_t& longer = ways_[below.place + 1];
        longer = plus(longer, times(ways_[below.place], below.ways));
      }
      pair->ways = ways_.back();
    }
    return pairs_[0].ways;
  }

  const Pattern& pattern_;
  const Forest& forest_;
  WorkerContext& worker_;
  std::vector<Part> parts_;
  Row row_{};
  std::vector<uint64_t> hashes_;  // of the row's subtrees, once they are needed
  std::vector<Pair> pairs_;
  std::vector<int64_t> ways_;  // to match each number of a part's first children
};

// Some of a row's words, from the first up to the end.
using Range = std::pair<uint32_t, uint32_t>;

// Finds the quoted words that the nodes of a searched row stand for.
//
// A word *shows* if it is both kept and quoted. Ranges count those words in preorder. A word that
// was removed is no gap, so it is part of a run if the words on both sides are.
class Wording {
 public:
  explicit Wording(const Views& views) : views_(views) {}

  void start_row(size_t r) {
    r_ = r;
    row_ = views_.searched.row(r);
    marks_ = views_.searched.marks_of(r);
    place_words();
    below_.assign(row_.nodes, {});
    own_.assign(row_.nodes, {});
    marks_ ? align_centred() : align_plain();
  }

  // Adds the words of a node's subtree, or only its own.
  void add(uint32_t node, bool with_subtree) {
    const auto [first, end] = with_subtree ? below_[node] : own_[node];
    if (is_in_order_ && first < end) return ranks_.push_back({first, end});
    for (uint32_t i = first; i < end; ++i) ranks_.emplace_back(rank_of_[i], rank_of_[i] + 1);
  }

  // Turns what was added since the last call into runs. Returns the work that it took.
  size_t flush(uint32_t root, std::vector<Run>& runs) {
    if (ranks_.empty()) {
      const uint32_t before = below_[root].first;
      const int64_t place = before ? places_[rank_of_[before - 1]] + 1 : 0;
      runs.push_back({int64_t(r_), place, place});
    }
    std::sort(ranks_.begin(), ranks_.end());
    for (size_t i = 0; i < ranks_.size();) {
      auto [first, end] = ranks_[i];
      for (; i < ranks_.size() && ranks_[i].first <= end; ++i) {
        end = std::max(end, ranks_[i].second);
      }
      runs.push_back({int64_t(r_), places_[first], places_[end - 1] + 1});
    }
    const size_t work = 16 * ranks_.size();
    ranks_.clear();
    return work;
  }

 private:
  static constexpr uint32_t kUnquoted = UINT32_MAX;

  static size_t number_at(const Forest& forest, size_t node) {
    const std::string_view label = forest.vocabulary[forest.labels[node]];
    uint32_t number = 0;
    std::from_chars(label.data(), label.data() + label.size(), number);
    return number;
  }

  static bool is_word(const Row& row, const int32_t* marks, uint32_t node) {
    return marks ? marks[node] != kNoWord : row.is_leaf(node);
  }

  void place_words() {
    words_.clear();
    views_.quoted.add_words(r_, words_);
    place_by_number_.clear();
    for (uint32_t place = 0; place < words_.size(); ++place) {
      const size_t number = number_at(views_.quoted, words_[place]);
      if (number >= place_by_number_.size()) place_by_number_.resize(2 * number + 64, kUnquoted);
      place_by_number_[number] = place;
    }
    const Row kept = views_.kept.row(r_);
    const int32_t* marks = views_.kept.marks_of(r_);
    places_.clear();
    shown_before_.resize(kept.nodes + 1);
    for (uint32_t node = 0; node < kept.nodes; ++node) {
      if (is_word(kept, marks, node)) {
        const size_t number = number_at(views_.kept, views_.kept.starts[r_] + node);
        if (number < place_by_number_.size() && place_by_number_[number] != kUnquoted) {
          places_.push_back(place_by_number_[number]);
        }
      }
      shown_before_[node + 1] = uint32_t(places_.size());
    }
    rank_of_ = places_;
    is_in_order_ = std::is_sorted(places_.begin(), places_.end());
    if (is_in_order_) return std::iota(rank_of_.begin(), rank_of_.end(), 0);
    std::sort(places_.begin(), places_.end());
    for (uint32_t& rank : rank_of_) {
      rank = uint32_t(std::lower_bound(places_.begin(), places_.end(), rank) - places_.begin());
    }
  }

  // The searched row is the kept one less some leaves. A node's children tell how many.
  void align_plain() {
    const Row kept = views_.kept.row(r_);
    sources_.assign(row_.nodes, 0);
    const auto align = [&](Range siblings, Range sources) {
      ptrdiff_t words = 0;
      for (uint32_t at = siblings.first; at < siblings.second; at = row_.end(at)) ++words;
      for (uint32_t at = sources.first; at < sources.second; at = kept.end(at)) {
        words -= !kept.is_leaf(at);
      }
      for (uint32_t node = siblings.first, at = sources.first;
           node < siblings.second && at < sources.second; at = kept.end(at)) {
        if (kept.is_leaf(at) && words-- <= 0) continue;
        sources_[node] = at;
        below_[node] = {shown_before_[at], shown_before_[kept.end(at)]};
        node = row_.end(node);
      }
    };
    if (kept.nodes == 0) return;
    align({0, row_.nodes}, {0, kept.nodes});
    for (uint32_t node = 0; node < row_.nodes; ++node) {
      if (row_.is_leaf(node)) continue;
      align({node + 1, row_.end(node)}, {sources_[node] + 1, kept.end(sources_[node])});
    }
  }

  // A tag takes the place of a hidden word, so both rows have as many words, in the same order.
  // A tag or a relation stands for the word above it.
  void align_centred() {
    const Row kept = views_.kept.row(r_);
    const int32_t* kept_marks = views_.kept.marks_of(r_);
    std::vector<uint32_t> before(row_.nodes + 1);
    for (uint32_t node = 0, at = 0; node < row_.nodes; ++node) {
      if (is_word(row_, marks_, node)) {
        while (at < kept.nodes && !is_word(kept, kept_marks, at++)) continue;
      }
      before[node + 1] = shown_before_[at];
    }
    for (uint32_t node = 0; node < row_.nodes; ++node) {
      if (row_.is_leaf(node) && !is_word(row_, marks_, node)) continue;
      own_[node] = {before[node], before[node + 1]};
      below_[node] = {before[node], before[row_.end(node)]};
      for (uint32_t child = node + 1; child < row_.end(node); child = row_.end(child)) {
        below_[child] = own_[node];
      }
    }
  }

  const Views& views_;
  size_t r_ = 0;
  Row row_{};
  const int32_t* marks_ = nullptr;
  std::vector<Range> below_, own_;      // by searched node
  std::vector<uint32_t> shown_before_;  // by kept node
  std::vector<uint32_t> rank_of_;       // each shown word's turn among them, in the sentence
  std::vector<uint32_t> places_;        // by rank, its place among all quoted words
  bool is_in_order_ = true;
  std::vector<Range> ranks_;  // of what was added
  // Room to work in.
  std::vector<int64_t> words_;
  std::vector<uint32_t> place_by_number_, sources_;
};

}  // namespace

size_t count(const Pattern& pattern, const Forest& forest, const Job& job, int64_t* counts) {
  std::atomic<size_t> all_trees = 0;
  run_parallel(job, forest.rows(), double(forest.labels.size()), [&](WorkerContext& worker) {
    Matcher matcher(pattern, forest, worker);
    size_t trees = 0;
    for (size_t r; worker.next(r);) {
      int64_t sum = 0;
      uint32_t tree_end = 0;
      matcher.scan(r, [&](uint32_t node, int64_t occurrences) {
        sum = plus(sum, occurrences);
        trees += node >= tree_end;
        while (node >= tree_end) tree_end = forest.row(r).end(tree_end);
      });
      counts[r] = sum;
    }
    all_trees += trees;
  });
  return all_trees;
}

Forest numbered_words(const Forest& forest) {
  Forest numbered = forest;
  std::vector<uint32_t> ids;  // by number
  std::vector<int64_t> words;
  for (size_t r = 0; r < forest.rows(); ++r) {
    words.clear();
    forest.add_words(r, words);
    while (ids.size() < words.size()) {
      ids.push_back(numbered.vocabulary.intern(std::to_string(ids.size())));
    }
    for (size_t i = 0; i < words.size(); ++i) numbered.labels[words[i]] = ids[i];
  }
  return numbered;
}

std::vector<Run> covered_words(const Pattern& pattern, const Views& views, const Job& job) {
  std::vector<Run> runs;
  run_parallel({1, job.poll}, 1, 0, [&](WorkerContext& worker) {
    Matcher matcher(pattern, views.searched, worker);
    Wording wording(views);
    for (size_t r = 0; r < views.searched.rows(); ++r) {
      wording.start_row(r);
      matcher.scan(r, [&](uint32_t root, int64_t) {
        matcher.trace(root, [&](uint32_t node, bool whole) { wording.add(node, whole); });
        worker.tick(wording.flush(root, runs));
      });
    }
  });
  return runs;
}

std::vector<uint64_t> subtree_hashes(const Forest& forest, size_t r) {
  const Row row = forest.row(r);
  std::vector<uint64_t> hashes(row.nodes);
  for (uint32_t node = row.nodes; node-- > 0;) {
    uint64_t sum = label_key(forest.vocabulary.hash(row.labels[node]), 0);
    for (uint32_t child = node + 1, place = 0; child < row.end(node); child = row.end(child)) {
      sum += stream(hashes[child], place++);
    }
    hashes[node] = row.is_leaf(node) ? sum : mix(sum);
  }
  return hashes;
}

}  // namespace dtk::find
