#include "reading/notation.hpp"

#include <vector>

#include "reading/asides.hpp"
#include "reading/text.hpp"

namespace dtk {
namespace {

constexpr const char* kGlued =
    "a word seems to hold brackets, which split it; write them as -LRB- and -RRB-";
constexpr const char* kTuple =
    "this looks like Python's tuples, whose quotes and commas became part of the tree";
constexpr const char* kCcg = "this looks like CCGbank's notation, whose fields became words";
constexpr const char* kRange = "this looks like a source range, which became words";
constexpr const char* kScore = "this looks like a score or probability, which became a word";
constexpr const char* kComment = "this looks like a comment or an escape, which became words";
constexpr const char* kNumbered = "the nodes seem to have numbers, which became their labels";
constexpr const char* kFailure =
    "this looks like a failed parse, but became a tree; write () for one";
constexpr const char* kField = "this looks like the name of a field, which became a word";
constexpr const char* kNoBreak =
    "a no-break space (U+00A0) seems to stand for a plain one, but became a node";
constexpr const char* kIndexed = "the words seem to have indices, which became part of them";
constexpr const char* kIndices = "the leaves look like indices into a sentence, and not like words";

bool is_number(std::string_view text) {
  if (starts_with(text, "-") || starts_with(text, "+")) text.remove_prefix(1);
  if (text == "Infinity" || text == "inf") return true;
  return !text.empty() && is_digit(text.front()) && is_digit(text.back()) &&
         text.find_first_not_of("0123456789.,eE+-") == kNowhere;
}

bool is_word_of_letters(std::string_view text) {
  const auto belongs = [](char c) { return is_letter(c) || c == '_'; };
  return !text.empty() && std::all_of(text.begin(), text.end(), belongs);
}

bool is_no_break_spaces(std::string_view label) {
  while (starts_with(label, kNoBreakSpace)) label.remove_prefix(kNoBreakSpace.size());
  return label.empty();
}

const char* odd_label(std::string_view label) {
  if (is_no_break_spaces(label)) return kNoBreak;
  const bool quoted = starts_with(label, "'") || starts_with(label, "\"");
  if (quoted && label.size() > 3 && label.back() == ',') return kTuple;
  return label == "<T" || label == "<L" ? kCcg : nullptr;
}

// Such a word is ordinary under its tag, but not beside other children.
const char* odd_sibling(std::string_view word) {
  if (is_no_break_spaces(word)) return kNoBreak;
  const std::string_view inside = word.substr(1, word.size() - std::min<size_t>(word.size(), 2));
  if (word.front() == '[' && word.back() == ',' && is_digits(inside)) return kRange;
  if (word == "'," || word == "\",") return kTuple;
  if (word == "/*" || word == ";;" || ends_with(word, "\\t")) return kComment;
  return is_score(word) && !is_number(word) ? kScore : nullptr;
}

// The root and its first child show some notations.
const char* odd_top(const Row& row, const Vocabulary& vocabulary, std::string_view text) {
  const std::string_view root = vocabulary[row.labels[0]], first = vocabulary[row.labels[1]];
  text = trimmed(text);
  if (text.find('(', 1) == kNowhere) return is_failure_mark(text) ? kFailure : nullptr;
  const bool holds_parses = starts_with(text, "('(") || starts_with(text, "(\"(") ||
                            (starts_with(text, "((") && contains(text, ")), ")) ||
                            (ends_with(root, ",") && is_number(root.substr(0, root.size() - 1)));
  if (holds_parses) return kTuple;
  if (!row.is_leaf(1) || row.nodes < 3 || row.is_leaf(2)) return nullptr;
  if (is_number(first) && contains(first, ".") && is_letter(root[0])) return kScore;
  return is_digits(root) && is_digits(vocabulary[row.labels[2]]) && is_letter(first[0]) ? kNumbered
                                                                                        : nullptr;
}

// Where a word touches a bracket around one token, as in jar(s) and (s)he.
size_t glued_bracket(std::string_view text) {
  constexpr std::string_view kBreaks = " \t\n\r\f\v()";
  for (size_t open = text.find('(', 1); open != kNowhere; open = text.find('(', open + 1)) {
    const size_t close = text.find_first_of(kBreaks, open + 1);
    if (close == kNowhere || text[close] != ')') continue;
    if (close + 1 < text.size() && kBreaks.find(text[close + 1]) == kNowhere) return open;
    // KeLP writes (tag(word)), where a label touches the bracket.
    const size_t before = text.find_last_of(kBreaks, open - 1);
    if (before == kNowhere || before + 1 == open) continue;
    if (!ends_with(trimmed(text.substr(0, before + 1)), "(")) return open;
  }
  return kNowhere;
}

// Discontinuous treebanks write 0=Pick for a word, or its index alone.
const char* indexed_words(const Row& row, const Vocabulary& vocabulary) {
  std::vector<size_t> indices;
  size_t with_words = 0;
  bool all_tagged = true;
  for (uint32_t node = 0; node < row.nodes; ++node) {
    if (!row.is_leaf(node)) continue;
    const std::string_view word = vocabulary[row.labels[node]];
    if (!is_digit(word.front())) return nullptr;
    all_tagged &= node > 0 && row.sizes[node - 1] == 2;
    const std::string_view index = word.substr(0, word.find('='));
    if (!is_digits(index) || index.size() > 6) return nullptr;
    indices.push_back(std::stoul(std::string(index)));
    with_words += index.size() + 1 < word.size();
  }
  std::sort(indices.begin(), indices.end());
  for (size_t i = 1; i < indices.size(); ++i) {
    if (indices[i] != indices[0] + i) return nullptr;
  }
  if (indices[0] <= 1 && with_words == indices.size()) return kIndexed;
  return indices[0] == 0 && indices.size() > 1 && all_tagged ? kIndices : nullptr;
}

}  // namespace

bool is_score(std::string_view token) {
  if (starts_with(token, "[") && ends_with(token, "]")) token = token.substr(1, token.size() - 2);
  const size_t sign = token.find('=');
  if (sign == kNowhere) return is_number(token);
  const std::string_view name = token.substr(0, sign);
  const bool names_a_score =
      name == "p" || name == "logp" || contains(name, "prob") || contains(name, "score");
  return names_a_score && is_number(token.substr(sign + 1));
}

std::vector<size_t> FlatParses::find(const Forest& forest, size_t first_row) {
  const Vocabulary& labels = forest.vocabulary;
  const auto root = labels.find("ROOT"), top = labels.find("X"), no_tag = labels.find("XX");
  std::vector<size_t> rows;
  for (size_t r = first_row; r < forest.rows() && (top || !follows_root_); ++r) {
    const Row row = forest.row(r);
    if (row.nodes < 3) continue;
    follows_root_ |= is_file_ && row.labels[0] == root;
    bool is_flat = row.labels[0] == top && row.sizes[0] == row.nodes;
    for (uint32_t tag = 1; is_flat && tag < row.nodes; tag += 2) {
      const bool has_real_tag = follows_root_ && row.nodes > 3 && row.labels[tag] != top;
      is_flat = row.sizes[tag] == 2 && (has_real_tag || row.labels[tag] == no_tag);
    }
    if (is_flat) rows.push_back(r);
  }
  return rows;
}

std::optional<Fault> foreign_notation(const Forest& forest, std::string_view text,
                                      bool unlabelled) {
  const Row row = forest.row(forest.rows() - 1);
  if (row.nodes < 2 || unlabelled) return std::nullopt;
  const auto label = [&](uint32_t node) { return forest.vocabulary[row.labels[node]]; };
  const auto has_siblings = [&](uint32_t node) {
    return row.is_leaf(node) & (row.sizes[node - 1] != 2);
  };
  if (const char* cause = odd_label(label(0))) return Fault{1, cause};
  if (const char* cause = indexed_words(row, forest.vocabulary)) return Fault{1, cause};

  // In most treebanks every word is the only child of its tag, and this is all that they cost.
  uint32_t words_with_siblings = 0;
  for (uint32_t node = 1; node < row.nodes; ++node) words_with_siblings += has_siblings(node);
  if (words_with_siblings == 0 && row.nodes > 2) return std::nullopt;
  if (const char* cause = odd_top(row, forest.vocabulary, text)) return Fault{1, cause};

  for (uint32_t node = 1; node < row.nodes; ++node) {
    const std::string_view name = label(node);
    if (starts_with(name, "preproc_")) break;  // C's directives have a line end as a word
    const char* cause = !row.is_leaf(node)   ? odd_label(name)
                        : has_siblings(node) ? odd_sibling(name)
                                             : nullptr;
    const bool names_a_field = has_siblings(node) && name.back() == ':' &&
                               is_word_of_letters(name.substr(0, name.size() - 1)) &&
                               contains(text.substr(0, 1 << 16), ": (");
    if (cause || names_a_field) return Fault{1, cause ? cause : kField};
  }
  const size_t glued = glued_bracket(text);
  if (glued == kNowhere) return std::nullopt;
  return Fault{1 + uint64_t(std::count(text.begin(), text.begin() + glued, '\n')), kGlued};
}

}  // namespace dtk
