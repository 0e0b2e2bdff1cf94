#include "brackets.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "plain_tree.hpp"
#include "reading/text.hpp"

namespace dtk {
namespace {

enum Kind : uint8_t { kLetter, kSpace, kBracket };

constexpr auto kKinds = [] {
  std::array<Kind, 256> kinds{};
  for (char c : {' ', '\t', '\n', '\r', '\f', '\v'}) kinds[c] = kSpace;
  kinds['('] = kinds[')'] = kBracket;
  return kinds;
}();

Kind kind(char c) { return kKinds[uint8_t(c)]; }

// Whether a token has a no-break space that touches a bracket from outside, or ends a line. Such a
// tree is refused, since each of its other no-break spaces may part two tokens or belong to one.
// The token lies inside a tree's text, and `after` is at its end.
bool has_stray_no_break_space(std::string_view token, Cursor after) {
  if (starts_with(token, kNoBreakSpace) && token.data()[-1] == ')') return true;
  return ends_with(token, kNoBreakSpace) &&
         (*after.at == '(' || after.skip_space() != Cursor::kMidLine);
}

// Whether a token fills its bracket and has a no-break space, which may then part a tag from its
// word. KeLP's words are in brackets too, but no white space comes before those.
bool may_be_tag_and_word(std::string_view token, Cursor after) {
  return *after.at == ')' && token.data()[-1] == '(' && kind(token.data()[-2]) == kSpace &&
         contains(token, kNoBreakSpace);
}

// Passes a tree that is nothing but brackets, as parsers write on failure.
bool skip_failed_parse(Cursor& text) {
  Cursor ahead = text;
  for (size_t depth = 0; !ahead.done() && kind(*ahead.at) == kBracket; ahead.skip_space()) {
    if (*ahead.at++ == '(') {
      ++depth;
    } else if (--depth == 0) {
      text = ahead;
      return true;
    }
  }
  return false;
}

// An unlabelled root around one tree is only a wrapper. One that branches keeps the name ROOT.
void unwrap(Forest& forest, size_t root) {
  if (forest.sizes[root] != forest.sizes[root + 1] + 1) return;
  forest.labels.erase(forest.labels.begin() + root);
  forest.sizes.erase(forest.sizes.begin() + root);
}

void join_under_root(Forest& forest) {
  const size_t first = forest.starts.back(), nodes = forest.labels.size() - first;
  if (nodes == 0) return;
  forest.labels.insert(forest.labels.begin() + first, forest.vocabulary.intern("S"));
  forest.sizes.insert(forest.sizes.begin() + first, uint32_t(nodes + 1));
}

std::string too_large() {
  return "the tree has more than the limit of " + std::to_string(kMaxRowNodes) +
         " nodes, or lacks a closing bracket";
}

}  // namespace

size_t Cursor::skip_space(bool starts_line) {
  const char* line_start = starts_line ? at : nullptr;
  const char* p = at;
  for (; p != end; ++p) {
    if (kind(*p) != kSpace) {
      const size_t bytes = std::min<size_t>(end - p, 2);  // the text may be cut in a character
      if (!line_start || std::string_view(p, bytes) != kNoBreakSpace.substr(0, bytes)) break;
      p += bytes - 1;
      line_start += bytes - 1;  // so that it counts as one column
    } else if (*p == '\n') {
      ++line;
      line_start = p + 1;
      // Indents vary in width, and would cost a mispredicted branch each.
      for (size_t spaces = 8; spaces == 8 && end - p > 8; p += spaces) {
        uint64_t others;
        std::memcpy(&others, p + 1, 8);
        others ^= 0x2020202020202020;
        spaces = others ? __builtin_ctzll(others) / 8 : 8;
      }
    }
  }
  at = p;
  return line_start ? size_t(p - line_start) : kMidLine;
}

std::string_view Cursor::token() {
  const char *start = at, *p = at;
  while (p != end && kind(*p) == kLetter) ++p;
  at = p;
  return {start, size_t(p - start)};
}

Fault Cursor::stray() const {
  if (*at == ')') return {line, "a closing bracket has no opening bracket"};
  return {line, "text outside any tree: " + quoted_start(Cursor(*this).token())};
}

void Cursor::advance(size_t bytes) {
  line += std::count(at, at + bytes, '\n');
  at += bytes;
}

void Cursor::skip_line() { at += std::min(rest().find('\n'), rest().size()); }

size_t first_stray_closing(std::string_view text) {
  ptrdiff_t depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    depth += (text[at] == '(') - (text[at] == ')');
    if (depth < 0) return at;
  }
  return text.npos;
}

bool balances(std::string_view text) {
  return first_stray_closing(text) == text.npos &&
         std::count(text.begin(), text.end(), '(') == std::count(text.begin(), text.end(), ')');
}

std::string quoted_start(std::string_view text) {
  size_t shown = std::min<size_t>(text.size(), 40);
  while (shown > 0 && shown < text.size() && (text[shown] & 0xC0) == 0x80) --shown;
  std::string quoted = "'";
  for (size_t at = 0; at < shown; ++at) {
    const bool is_unseen = text[at] == '\xC2' && at + 1 < shown && uint8_t(text[at + 1]) <= 0xA0;
    const uint8_t byte = text[at += is_unseen];
    if (is_unseen || byte < 0x20 || byte == 0x7F) {
      quoted += {'\\', 'x', "0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
    } else {
      quoted += char(byte);
    }
  }
  return quoted + "'";
}

std::string label_too_long() {
  return "a label is longer than the limit of " + std::to_string(kMaxLabelBytes) + " bytes";
}

TreeParser::Outcome TreeParser::fail(uint64_t line, std::string cause) {
  fault = {line, std::move(cause)};
  return Outcome::kFailed;
}

TreeParser::Outcome TreeParser::parse(Cursor& text, Forest& forest, size_t margin,
                                      bool stop_at_margin) {
  margin_line = repeated_root = 0;
  if (!unlabelled_ && add_plain_tree(text, forest, margin == 0)) return Outcome::kParsed;
  return parse_any(text, forest, margin, stop_at_margin);
}

TreeParser::Outcome TreeParser::parse_any(Cursor& text, Forest& forest, size_t margin,
                                          bool stop_at_margin) {
  if (skip_failed_parse(text)) return Outcome::kParsed;

  const uint64_t first_line = text.line;
  const size_t root = forest.labels.size();
  const auto runs_into_next_tree = [&] {
    return fail(first_line, "the tree that starts here lacks a closing bracket (line " +
                                std::to_string(margin_line) + " looks like the next tree)");
  };
  bool wrapped = false;
  open_.clear();
  for (size_t indent = Cursor::kMidLine; !text.done(); indent = text.skip_space()) {
    if (*text.at == ')') {
      ++text.at;
      forest.sizes[open_.back()] = uint32_t(forest.sizes.size() - open_.back());
      open_.pop_back();
      if (!open_.empty()) continue;
      if (wrapped) unwrap(forest, root);
      return Outcome::kParsed;
    }
    if (forest.labels.size() - forest.starts.back() >= kMaxRowNodes) {
      return margin_line ? runs_into_next_tree() : fail(first_line, too_large());
    }
    const uint64_t line = text.line;
    const bool opens = *text.at == '(', at_margin = opens && indent <= margin;
    if (at_margin && !margin_line) margin_line = line;
    if (at_margin && stop_at_margin) return runs_into_next_tree();
    if (opens) {
      Cursor ahead{text.at + 1, text.end, line};
      text = ahead;
      ahead.skip_space();
      if (ahead.done()) break;
      if (*ahead.at == ')') {
        return fail(line, "a bracket is empty; write a bracket that is a word as -LRB- or -RRB-");
      }
      if (!unlabelled_ && *ahead.at != '(') text = ahead;
      open_.push_back(forest.labels.size());
    }
    if (opens && unlabelled_) {
      forest.add_node(forest.vocabulary.intern("X"), 1);
    } else {
      const std::string_view label = text.token();
      if (label.size() > kMaxLabelBytes) return fail(line, label_too_long());
      if (text.done()) break;  // the label may be cut short, even inside a character
      if (has_stray_no_break_space(label, text)) {
        return fail(line, "a no-break space (U+00A0) is outside any word; use a plain space");
      }
      if (open_.size() > 1 && may_be_tag_and_word(label, text)) {
        return fail(line, quoted_start(label) +
                              " has a no-break space; use a plain one after a tag, or if it is one "
                              "word, leave out its brackets");
      }
      if (label.empty()) {
        if (open_.size() > 1) {
          if (at_margin) return runs_into_next_tree();
          return fail(line, "a bracket has no label; if none has, set unlabelled (--unlabelled)");
        }
        wrapped = true;
      }
      forest.add_node(forest.vocabulary.intern(label.empty() ? "ROOT" : label), 1);
    }
    if (at_margin && forest.labels.back() == forest.labels[root]) repeated_root = line;
  }
  fault = {first_line, "the tree that starts here lacks a closing bracket"};
  return Outcome::kOutOfText;
}

std::optional<Fault> add_example(Forest& forest, std::string_view example, Origin origin,
                                 Combine combine, bool unlabelled) {
  const auto refuse = [&](Fault fault) {
    forest.truncate(forest.rows());
    return fault;
  };
  TreeParser parser(unlabelled);
  Cursor text{example.data(), example.data() + example.size(), 1};
  size_t trees = 0;
  for (text.skip_space(/*starts_line=*/true); !text.done(); text.skip_space(), ++trees) {
    if (*text.at != '(') {
      // SNLI leaves a sentence of one word with no brackets at all.
      Cursor ahead = text;
      const std::string_view word = ahead.token();
      ahead.skip_space();
      if (!unlabelled || trees > 0 || !ahead.done()) return refuse(text.stray());
      if (word.size() > kMaxLabelBytes) return refuse({text.line, label_too_long()});
      forest.add_node(forest.vocabulary.intern(word), 1);
      break;
    }
    if (trees > 0 && combine == Combine::kRefuse) {
      return refuse({text.line, "a second tree starts where one was expected"});
    }
    if (parser.parse(text, forest) != TreeParser::Outcome::kParsed) return refuse(parser.fault);
  }
  if (trees > 1 && combine == Combine::kJoin) join_under_root(forest);
  if (forest.labels.size() - forest.starts.back() > kMaxRowNodes) return refuse({1, too_large()});
  forest.close_row(origin);
  return std::nullopt;
}

}  // namespace dtk
