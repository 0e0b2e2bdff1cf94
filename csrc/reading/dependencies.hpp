// A dependency parse as a tree. Each word becomes
// (relation left-dependents... (tag form) right-dependents...), or in a tree that is centred on its
// words, (form dependents... tag relation). Several roots go under ROOT.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "forest.hpp"

namespace dtk {

struct Word {
  std::string_view form, tag;
  size_t head;  // counted from 1, with 0 for the root
  std::string_view relation;
};

struct WordFault {
  size_t word;  // from 0
  std::string cause;
};

class DependencyTree {
 public:
  explicit DependencyTree(bool centred) : centred_(centred) {}

  // Adds the sentence as one row that knows its words' order, or adds none and returns the fault.
  std::optional<WordFault> add(const std::vector<Word>& words, Origin origin, Forest& forest);

 private:
  struct Open {
    size_t word, node;
    bool has_own_tag;
  };

  std::optional<WordFault> add_nodes(const std::vector<Word>& words, Forest& forest);
  uint32_t intern(std::string_view label, Forest& forest);

  bool centred_;
  // By a word's number, or 0 for none. These last from one sentence to the next, for speed.
  std::vector<size_t> first_dependent_, next_sibling_;
  std::vector<bool> reached_;
  std::vector<Open> open_;
  WordOrder order_;  // of the leaves so far
  std::string escaped_;
};

}  // namespace dtk
