// Finds one fragment in a forest: how often each row has it, and which words it covers there.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "forest.hpp"
#include "parallel.hpp"

namespace dtk::find {

// Stands for this count or any higher one.
constexpr int64_t kTooMany = INT64_MAX;

// What a fragment's childless nodes match, given the same label.
enum class Ends { kAny, kLeaves, kInner };

// A complete subtree that was too large to print. See sparse/naming.cpp.
struct Summary {
  uint64_t nodes, hash;
};

// A fragment, laid out like a row of one tree, and the rules that match it.
struct Pattern {
  std::vector<std::array<std::string, 2>> labels;  // a node matches either of its two spellings
  std::vector<uint32_t> sizes;
  Ends ends;
  bool skips_children;             // a node keeps a subsequence of its children, and not all
  std::optional<Summary> summary;  // of what must be below the only node
};

// Fills `counts` with the occurrences in each row. Returns how many trees have any, which is more
// than the rows that do if a row has several.
size_t count(const Pattern& pattern, const Forest& forest, const Job& job, int64_t* counts);

// Copies a forest, with each word replaced by a number that is its own within its row. The numbers
// tell which words are left after pruning.
Forest numbered_words(const Forest& forest);

// Three prunings of the same rows.
struct Views {
  const Forest& searched;
  const Forest& kept;    // the same but for hidden words, which it still has; numbered
  const Forest& quoted;  // it has the words that are shown; numbered
};

// A row, and the places of its quoted words from the first up to the end.
using Run = std::array<int64_t, 3>;

// For each node at which the fragment occurs, lists the runs of words that it covers there: all
// below that node, less those of skipped children. If none is quoted, it lists one empty run.
std::vector<Run> covered_words(const Pattern& pattern, const Views& views, const Job& job);

// The hash of each node's complete subtree, as the sparse method has it at seed 0.
std::vector<uint64_t> subtree_hashes(const Forest& forest, size_t r);

}  // namespace dtk::find
