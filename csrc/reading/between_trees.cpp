// The part of BracketFile that finds where the text between trees ends. asides.hpp says what it is.
#include <string>

#include "reading/asides.hpp"
#include "reading/bracket_file.hpp"
#include "reading/text.hpp"

namespace dtk {
namespace {

constexpr size_t kLongLine = 1 << 14;  // no more of a line is looked at
constexpr const char* kPassedOver = "skipped text that is not a tree, here and wherever it recurs";
constexpr const char* kFailureInComment =
    "skipped a comment; if this one stands for a failed parse, write () there";
constexpr const char* kEntity = "XML's escapes, such as &amp;, stay in the words as they are";

// Unlike a remark in brackets, a tree opens another bracket, goes on, or is a failed parse.
bool opens_a_tree(std::string_view text) {
  const size_t next = text.find_first_of("()", 1);
  return starts_with(text, "(") && (next == kNowhere || text[next] == '(' || next == 1);
}

// Where the first tree at or after `from` starts.
size_t find_tree(std::string_view text, size_t from) {
  size_t at = text.find('(', from);
  while (at != kNowhere && !opens_a_tree(text.substr(at))) at = text.find('(', at + 1);
  return at;
}

// Several trees after a word or a number are the children of one that lost its outer brackets.
bool has_second_tree(std::string_view text, size_t first) {
  const size_t closing = first_stray_closing(text.substr(first + 1));
  return closing != kNowhere && find_tree(text, first + 1 + closing) != kNowhere;
}

// Whether the line is the sentence or the reason that goes with the failure mark below it.
bool explains_failure(std::string_view line, std::string_view below) {
  if (!is_failure_mark(below) || is_comment(below)) return false;
  if (is_failure_mark(line)) return contains(line, ":") && starts_with(below, "SENTENCE_SKIPPED");
  return contains(trimmed(line), " ") && line.find_first_of("()") == kNowhere;
}

// Whether the tree's words start with the line's own bracket and the word after that.
bool has_bracket_of(std::string_view line, std::string_view tree) {
  const auto end = std::find_if(line.begin() + 1, line.end(), [](char c) {
    return !is_letter(c) && !is_digit(c) && !(c & 0x80);
  });
  const std::string word(line.begin() + 1, end);
  return ends_with(tree.substr(0, tree.find(')')), " -LRB-") && !word.empty() &&
         contains(tree, " " + word);
}

}  // namespace

std::optional<std::string_view> BracketFile::rest_of_line(Cursor text) const {
  const std::string_view ahead = text.rest().substr(0, kLongLine);
  const size_t end = ahead.find('\n');
  if (end == kNowhere && ahead.size() < kLongLine && !last_) return std::nullopt;
  return ahead.substr(0, end);
}

std::optional<std::string_view> BracketFile::rest_of_record(Cursor text, size_t margin) const {
  const std::string_view ahead = text.rest().substr(0, kLongRecord);
  text.end = text.at + ahead.size();
  for (;;) {
    text.skip_line();
    const std::string_view record = ahead.substr(0, text.at - ahead.data());
    const size_t indent = text.skip_space();
    if (!text.done() && (indent > margin || *text.at == ')')) continue;
    if (text.done() && ahead.size() == kLongRecord) return ahead;
    if (text.done() && !last_) return std::nullopt;
    return record;
  }
}

BracketFile::Aside BracketFile::pass_whole_line(Cursor& text) const {
  text.skip_line();
  return text.done() && !last_ ? Aside::kNeedsText : Aside::kPassed;
}

BracketFile::Aside BracketFile::pass_line(Cursor& text, Record& record, Piece& piece) const {
  const auto found = rest_of_line(text);
  if (!found) return Aside::kNeedsText;
  const std::string_view line = *found;
  if (const std::string_view end = block_comment_end(line); !end.empty()) {
    // One that is left open must not run on to the end of the next.
    const std::string opening = "\n" + std::string(line.substr(0, 2));
    const std::string_view ahead = text.rest().substr(0, kLongRecord);
    const size_t next = ahead.find(opening);
    if (const size_t at = ahead.substr(0, next).find(end, 2); at != kNowhere) {
      text.advance(at + end.size());
      return Aside::kPassed;
    }
    const bool is_open = last_ || next != kNowhere || ahead.size() == kLongRecord;
    return is_open ? Aside::kNone : Aside::kNeedsText;
  }
  if (is_comment(line)) {
    if (is_failure_mark(line)) piece.doubt({text.line, kFailureInComment});
    return pass_whole_line(text);
  }

  const size_t prefix = scores_and_tags(line);
  const std::string_view rest = line.substr(prefix);
  if (prefix && starts_with(rest, "(") && first_stray_closing(rest) == kNowhere &&
      (has_rows_ || opens_a_tree(rest) || !sentence_element(line).empty()) &&
      (line[0] == '<' || !has_second_tree(rest, 0))) {
    const bool has_entity = contains(rest, "&amp;") || contains(rest, "&lt;");
    if (line[0] == '<' && has_entity) piece.doubt({text.line, kEntity});
    text.advance(prefix);
    return Aside::kPassed;
  }
  const bool is_mark = is_failure_mark(line);
  if (!is_mark && (is_annotation(line) || (rest.empty() && !is_heading(line)))) {
    return pass_whole_line(text);
  }
  if (const Aside aside = pass_sentence_above(text, record.gap); aside != Aside::kNone)
    return aside;
  if (is_mark) return Aside::kNone;
  if (is_count_of_parses(line)) {
    if (role_ == Role::kGuessing) return Aside::kNeedsText;
    record.gap.has_count = true;
  }
  if (!has_rows_ && !ends_with(trimmed(line), "))")) {  // or else it is a damaged first tree
    ++record.seen.title_lines;
    return pass_whole_line(text);
  }
  if (!is_heading(line)) return Aside::kNone;
  piece.doubt({text.line, kPassedOver});
  return pass_whole_line(text);
}

BracketFile::Aside BracketFile::pass_beside_tree(Cursor& text) const {
  const auto line = rest_of_line(text);
  if (!line) return Aside::kNeedsText;
  // What is left of a tree that closed early has the bracket that should have closed it.
  if (first_stray_closing(*line) != kNowhere) return Aside::kNone;
  if (is_comment(*line) ||
      (!block_comment_end(*line).empty() && ends_with(trimmed(*line), block_comment_end(*line)))) {
    return find_tree(*line, 0) == kNowhere ? pass_whole_line(text) : Aside::kNone;
  }
  const size_t length = scores_and_tags(*line);
  text.advance(length);
  return length ? Aside::kPassed : Aside::kNone;
}

BracketFile::Aside BracketFile::pass_sentence_above(Cursor& text, Gap& gap) const {
  if (unlabelled_) return Aside::kNone;
  const auto line = rest_of_line(text);
  if (!line) return Aside::kNeedsText;
  const bool in_brackets = *text.at == '(';
  std::vector<std::string_view> between;
  Cursor next = text;
  for (int lines = 0; lines < kMostLinesAbove; ++lines) {
    if (!rest_of_line(next)) return Aside::kNeedsText;
    if (rest_of_line(next)->size() == kLongLine) return Aside::kNone;
    next.skip_line();
    const size_t indent = next.skip_space();
    if (next.done()) return last_ ? Aside::kNone : Aside::kNeedsText;
    if (*next.at != '(') {
      const auto below = rest_of_line(next);
      if (!below) return Aside::kNeedsText;
      if (lines == 0 && explains_failure(*line, *below)) return pass_whole_line(text);
      if (!is_comment(*below) && !is_annotation(*below)) between.push_back(*below);
      continue;
    }
    const auto tree = rest_of_record(next, indent);
    if (!tree) return Aside::kNeedsText;
    // A failed parse has no words to compare, so only a line of several just above it passes.
    const bool has_failed = tree->find_first_not_of("() \t\n") == kNowhere;
    const bool passes = has_failed ? lines == 0 && contains(trimmed(*line), " ") && !in_brackets &&
                                         !contains(*line, "))") && !is_failure_mark(*line)
                                   : is_sentence_of(*line, tree->substr(0, 16 * kLongLine));
    const bool is_tree = in_brackets && !has_bracket_of(*line, *tree);
    if (!passes || is_tree) return Aside::kNone;
    if (role_ == Role::kGuessing) return Aside::kNeedsText;
    // A sentence that failed may have much the same words as the next, which is nearer its tree.
    const size_t nearer = std::count_if(between.begin(), between.end(), [&](auto other) {
      return is_sentence_of(other, tree->substr(0, 16 * kLongLine));
    });
    if (!in_brackets && usual_sentences_ && nearer >= usual_sentences_->above) return Aside::kNone;
    ++gap.sentences.above;
    return pass_whole_line(text);
  }
  return Aside::kNone;
}

BracketFile::Aside BracketFile::pass_sentence_below(Cursor& text, std::string_view tree,
                                                    Gap& gap) const {
  const bool has_had_it = gap.sentences.above && usual_sentences_ && !usual_sentences_->below;
  if (unlabelled_ || has_had_it) return Aside::kNone;
  const auto line = rest_of_line(text);
  if (!line) return Aside::kNeedsText;
  const bool is_other = is_comment(*line) || !block_comment_end(*line).empty() ||
                        line->size() == kLongLine || find_tree(*line, 0) != kNowhere ||
                        (*text.at == ')');
  if (is_other || !is_sentence_of(*line, tree)) return Aside::kNone;
  ++gap.sentences.below;
  return pass_whole_line(text);
}

// Where faults do not stop the reading, a word beside a sound tree must not cost the tree.
BracketFile::Aside BracketFile::pass_text_beside_sound_tree(Cursor& text, bool after_tree,
                                                            Piece& piece) const {
  const auto record = rest_of_record(text, margin_), line = rest_of_line(text);
  if (!record || !line) return Aside::kNeedsText;
  if (record->size() == kLongRecord || !balances(*record)) return Aside::kNone;
  const size_t tree = find_tree(*record, 0);
  if (!after_tree && (tree == kNowhere || is_failure_mark(*line))) return Aside::kNone;
  if (tree != kNowhere && (!balances(record->substr(0, tree)) || has_second_tree(*record, tree))) {
    return Aside::kNone;
  }
  piece.doubt({text.line, kPassedOver});
  text.advance(std::min(tree, record->size()));
  return Aside::kPassed;
}

}  // namespace dtk
