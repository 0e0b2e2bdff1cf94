// Renames and removes nodes by label.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "forest.hpp"

namespace dtk {

struct Pruning {
  // By label id: the new label of a node that is no word, or none to remove it with all below it.
  std::vector<std::optional<std::string>> inner;
  // By label id: the new label of a word.
  std::vector<std::string> words;
  // Removes every word, so that a node above words alone becomes one.
  bool drop_words;
};

// The same rows, some perhaps empty now. A node whose children are all removed goes with them.
// The words that stay keep their order.
//
// A centred row keeps the words that it would keep if it were not centred. Removing a relation
// removes its word and all below that. Removing a tag removes only its word, whose dependents move
// up. With `drop_words`, each tag takes its word's place.
Forest prune(const Forest& forest, const Pruning& pruning);

}  // namespace dtk
