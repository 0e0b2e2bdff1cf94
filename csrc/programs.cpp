#include "programs.hpp"

#include <algorithm>
#include <cctype>
#include <stdexcept>

namespace dtk {
namespace {

constexpr uint64_t kAnything = UINT64_MAX, kNothing = UINT64_MAX - 1;

// A node before the first has wrapped around, and is none either.
uint64_t as_neighbour(const Row& row, uint32_t node) {
  return node < row.nodes ? 2 * uint64_t(row.labels[node]) + !row.is_leaf(node) : kNothing;
}

bool has_placeholder(std::string_view text) {
  for (size_t at = 0; (at = text.find('{', at)) != text.npos && ++at < text.size();) {
    const uint8_t next = uint8_t(text[at]), lower = next | 0x20;
    if (next == '_' || next >= 0x80 || (lower >= 'a' && lower <= 'z')) return true;
  }
  return false;
}

// Whether the word is more than punctuation, a string's opening such as R", or a line's end.
bool is_text(std::string_view word) {
  const auto is_letter = [](unsigned char c) { return c > 127 || std::isalnum(c); };
  const bool is_opening = word.size() <= 4 && word.find_first_of("\"'") == word.size() - 1;
  return !is_opening && word != "\u00A0" && std::any_of(word.begin(), word.end(), is_letter);
}

}  // namespace

Programs::Programs(const Forest& forest, const ProgramRules& rules)
    : forest_(forest),
      hides_lone_words_(rules.keywords),
      roles_(forest.vocabulary.size()),
      is_variable_(forest.vocabulary.size()) {
  const Vocabulary& labels = forest.vocabulary;
  for (const std::string& sign : rules.signs) {
    if (const auto id = labels.find(sign)) roles_[*id].is_sign = true;
  }
  for (const auto& [root, child] : rules.openings) {
    const auto first = labels.find(root), second = labels.find(child);
    if (first && second) openings_.emplace_back(*first, *second);
    if (first && child.empty()) roles_[*first].is_root = true;
  }
  std::sort(openings_.begin(), openings_.end());
  if (rules.keywords) {
    for (const std::string& keyword : *rules.keywords) {
      if (const auto id = labels.find(keyword)) roles_[*id].is_keyword = true;
    }
  }
  for (const auto& [before, label, after, fate] : rules.tokens) {
    const auto id = labels.find(label);
    const size_t space = before.find(' ');
    const auto far = space == before.npos ? kAnything : neighbour(before.substr(0, space));
    const auto left = neighbour(before.substr(space + 1)), right = neighbour(after);
    if (!id || !far || !left || !right) continue;
    if (roles_[*id].rules == 0) {
      if (rules_.size() > UINT8_MAX) throw std::length_error("too many kinds of token");
      roles_[*id].rules = uint8_t(rules_.size());
      rules_.emplace_back();
    }
    rules_[roles_[*id].rules].push_back({*far, *left, *right, fate});
  }
}

// None if the forest lacks the label.
std::optional<uint64_t> Programs::neighbour(std::string_view label) const {
  if (label.empty()) return kAnything;
  const bool is_inner = label.front() == '(';
  const auto id = forest_.vocabulary.find(label.substr(is_inner));
  return id ? std::optional(2 * uint64_t(*id) + is_inner) : std::nullopt;
}

bool Programs::is_program(size_t r) const {
  const Row row = forest_.row(r);
  if (row.nodes < 2 || forest_.marks_of(r)) return false;
  const std::pair opening(row.labels[0], row.labels[1]);
  if (!row.is_leaf(0) && (roles_[row.labels[0]].is_root ||
                          std::binary_search(openings_.begin(), openings_.end(), opening))) {
    return true;
  }
  for (uint32_t node = 0; node < row.nodes; ++node) {
    if (roles_[row.labels[node]].is_sign && !row.is_leaf(node)) return true;
  }
  return false;
}

TokenFate Programs::fate_of(const Row& row, uint32_t node) const {
  const uint64_t before = as_neighbour(row, node - 1);
  for (const Rule& rule : rules_[roles_[row.labels[node]].rules]) {
    if (rule.before != kAnything && rule.before != before) continue;
    if (rule.earlier != kAnything && rule.earlier != as_neighbour(row, node - 2)) continue;
    if (rule.after == kAnything || rule.after == as_neighbour(row, row.end(node))) return rule.fate;
  }
  const bool is_lone = hides_lone_words_ && row.sizes[node] == 2;
  return is_lone && !roles_[row.labels[node + 1]].is_keyword ? TokenFate::kHidden
                                                             : TokenFate::kKept;
}

void Programs::find_hidden(size_t r, std::vector<uint8_t>& hidden) {
  const Row row = forest_.row(r);
  hidden.assign(row.nodes, false);
  // Tokens are listed first, with no branch, since one on each node would often be mispredicted.
  tokens_.resize(row.nodes);
  const uint32_t lone_size = hides_lone_words_ ? 2 : 0;
  uint32_t count = 0;
  for (uint32_t node = 0; node < row.nodes; ++node) {
    const uint32_t size = row.sizes[node], has_rules = roles_[row.labels[node]].rules != 0;
    tokens_[count] = node;
    count += (has_rules & uint32_t(size > 1)) | uint32_t(size == lone_size);
  }
  uint32_t decided = 0;  // the end of the last hidden token, which may have had others in it
  const auto hide = [&](uint32_t token) {
    hidden[token + 1] = true;
    for (uint32_t node = token + 2; node < row.end(token); ++node) hidden[node] = true;
    decided = row.end(token);
  };
  variables_.clear();
  undecided_.clear();
  for (uint32_t at = 0; at < count; ++at) {
    const uint32_t token = tokens_[at], word = row.labels[token + 1];
    if (token < decided) continue;
    switch (fate_of(row, token)) {
      case TokenFate::kKept:
        break;
      case TokenFate::kVariable:
        variables_.push_back(word);
        is_variable_[word] = true;
        [[fallthrough]];
      case TokenFate::kHidden:
        hide(token);
        break;
      case TokenFate::kKeptIfFree:
        undecided_.push_back(token);
        break;
      case TokenFate::kKeptIfPlain:
        if (has_placeholder(forest_.vocabulary[word])) hide(token);
        break;
    }
  }
  for (uint32_t token : undecided_) {
    if (is_variable_[row.labels[token + 1]]) hide(token);
  }
  for (uint32_t word : variables_) is_variable_[word] = false;
  // Text among other children, as in markup that looks like a program.
  for (uint32_t node = 1; hides_lone_words_ && node < row.nodes; ++node) {
    if (!row.is_leaf(node) || row.sizes[node - 1] == 2) continue;
    const uint32_t word = row.labels[node];
    if (!roles_[word].is_keyword && is_text(forest_.vocabulary[word])) hidden[node] = true;
  }
}

}  // namespace dtk
