// Tells programs from other trees, and finds the names and literals to hide in them.
// dtk/trees/programs.py has the rules.
#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "forest.hpp"

namespace dtk {

// What becomes of a token: a node such as (identifier x). A hidden one becomes a word itself.
enum class TokenFate {
  kKept,
  kHidden,
  kVariable,     // hidden
  kKeptIfFree,   // hidden if the row has a variable of its name
  kKeptIfPlain,  // hidden if its text may name a variable, as "{x}" does
};

struct ProgramRules {
  // A row is a program if an inner node has one of these labels, or it starts with such a pair.
  // The second of a pair may be "", for any label.
  std::vector<std::string> signs;
  std::vector<std::pair<std::string, std::string>> openings;
  // The label of the node before a token in preorder, the token's, that of the node after its end,
  // and its fate. There "(x" is an inner node, "x" a word, and "" anything. The first match holds.
  // The first may name the two nodes before, with a space between.
  std::vector<std::tuple<std::string, std::string, std::string, TokenFate>> tokens;
  // If given, any other word is hidden, but for punctuation among other children, and a token that
  // a rule keeps.
  std::optional<std::vector<std::string>> keywords;
};

// The rules, by the label ids of one forest.
class Programs {
 public:
  Programs(const Forest& forest, const ProgramRules& rules);

  bool is_program(size_t r) const;
  // Sets an entry for each node of the row: whether it is in a hidden token.
  void find_hidden(size_t r, std::vector<uint8_t>& hidden);

 private:
  // A neighbour is twice its label's id, plus one if it is an inner node.
  struct Rule {
    uint64_t earlier, before, after;
    TokenFate fate;
  };
  struct Role {
    uint8_t rules = 0;  // an index into rules_
    bool is_sign = false, is_root = false, is_keyword = false;
  };

  std::optional<uint64_t> neighbour(std::string_view label) const;
  TokenFate fate_of(const Row& row, uint32_t node) const;

  const Forest& forest_;
  const bool hides_lone_words_;
  std::vector<Role> roles_;                  // by label id
  std::vector<std::vector<Rule>> rules_{1};  // the first is for labels that have none
  std::vector<std::pair<uint32_t, uint32_t>> openings_;
  // Room to work in. The first is by label id, and false between rows.
  std::vector<bool> is_variable_;
  std::vector<uint32_t> tokens_, variables_, undecided_;
};

}  // namespace dtk
