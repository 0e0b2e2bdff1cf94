// Renames and removes nodes by label.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "forest.hpp"
#include "programs.hpp"

namespace dtk {

struct Pruning {
  // These two may each be empty, for no change, unless a row is centred.
  // By label id: the new label of a node that is no word, or none to remove it with all below it.
  std::vector<std::optional<std::string>> inner;
  // By label id: the new label of a word.
  std::vector<std::string> words;
  // By node, or empty for none: removes the node if it is a word. One above such words alone
  // becomes a word itself.
  std::vector<bool> hidden;
  // If given, they say what is hidden in programs, and `hidden` is for the other rows.
  const ProgramRules* programs = nullptr;
};

// The same rows, some perhaps empty now. A node whose children are all removed goes with them.
// The words that stay keep their order.
//
// A centred row keeps the words that it would keep if it were not centred. Removing a relation
// removes its word and all below that. Removing a tag removes only its word, whose dependents move
// up. The tag of a hidden word takes its place.
Forest prune(const Forest& forest, const Pruning& pruning);

// Each word that has a tag, and the node of that tag, as indices into `labels`, in preorder. A tag
// is a word's parent, or in a centred row the leaf before its relation. A centred word that was
// hidden has only the relation left, which then counts as its tag, as in a plain row.
struct TaggedWords {
  std::vector<int64_t> words, tags;
};
TaggedWords tagged_words(const Forest& forest);

}  // namespace dtk
