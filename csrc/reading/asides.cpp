#include "reading/asides.hpp"

#include <string>
#include <utility>

#include "brackets.hpp"
#include "reading/notation.hpp"
#include "reading/text.hpp"

namespace dtk {
namespace {

std::string in_lower_case(std::string_view text) {
  std::string lower(text);
  std::transform(lower.begin(), lower.end(), lower.begin(), lowered);
  return lower;
}

// Takes the next run of letters off `text`, with a space on each side. Empty if there is none.
std::string take_word(std::string_view& text) {
  const auto start = std::find_if(text.begin(), text.end(), is_letter);
  const auto end = std::find_if_not(start, text.end(), is_letter);
  const std::string word(start, end);
  text.remove_prefix(end - text.begin());
  return word.empty() ? word : " " + in_lower_case(word) + " ";
}

size_t tag_length(std::string_view text) {
  const bool opens = text.size() > 2 && text[0] == '<' &&
                     (is_letter(text[1]) || contains("/?!", text.substr(1, 1)));
  return opens ? text.find('>') + 1 : 0;
}

size_t score_length(std::string_view text) {
  const std::string_view token = text.substr(0, text.find_first_of(" \t"));
  const bool in_brackets = starts_with(token, "(") && ends_with(token, ")") && contains(token, "=");
  return is_score(in_brackets ? token.substr(1, token.size() - 2) : token) ? token.size() : 0;
}

// As in nsubj(nap-2, Owls-1).
bool is_typed_dependency(std::string_view line) {
  const size_t open = line.find('('), comma = line.find(", ");
  const auto ends_in_index = [](std::string_view word) {
    word = word.substr(0, word.find_last_not_of('\'') + 1);
    return contains(word, "-") && is_digit(word.back());
  };
  return open > 0 && open < line.find(' ') && open < comma && comma != kNowhere &&
         line.back() == ')' && ends_in_index(line.substr(0, comma)) &&
         ends_in_index(line.substr(comma, line.size() - comma - 1));
}

bool is_spreadsheet_error(std::string_view line) {
  line = trimmed(line);
  return line.size() < 9 && contains(" #N/A #VALUE! #REF! #NAME? #DIV/0! #NULL! #NUM! ",
                                     " " + std::string(line) + " ");
}

bool is_spelled(char c) { return is_letter(c) || is_digit(c) || (c & 0x80); }

}  // namespace

bool is_failure_mark(std::string_view line) {
  constexpr std::string_view kFailures =
      " fail failed failure error exception skip skipped unparsable unparseable unparsed noparse"
      " timeout timed null none nil nan na unk empty ";
  // These make a mark only together, as in "no parse".
  constexpr std::string_view kDenials = " no not too cannot ";
  constexpr std::string_view kResults = " parse parsed tree long ";
  constexpr std::string_view kFillers =
      " sentence sent parser parsing or to out found could be the a was is n line after s ms"
      " seconds ";
  if (is_spreadsheet_error(line) || trimmed(line) == "[]" || trimmed(line) == "-") return true;
  std::string_view rest = line.substr(0, std::min(line.find(':'), line.find(" for ")));
  bool fails = in_lower_case(trimmed(rest)) == "n/a", denies = false, has_result = false;
  for (std::string word = take_word(rest); !word.empty(); word = take_word(rest)) {
    const bool failure = contains(kFailures, word), denial = contains(kDenials, word),
               result = contains(kResults, word);
    if (!failure && !denial && !result && !contains(kFillers, word)) return false;
    fails |= failure;
    denies |= denial;
    has_result |= result;
  }
  return (fails || (denies && has_result)) && !contains(line, "))");
}

bool is_comment(std::string_view line) {
  if (starts_with(line, "#") && is_spreadsheet_error(line)) return false;
  return starts_with(line, "#") || starts_with(line, ";") || starts_with(line, "%") ||
         starts_with(line, "//");
}

std::string_view block_comment_end(std::string_view line) {
  if (starts_with(line, "/~*")) return "*~/";  // CorpusSearch quotes each sentence so
  if (starts_with(line, "/*")) return "*/";
  return starts_with(line, "<!--") ? "-->" : "";
}

bool is_annotation(std::string_view line) {
  line = trimmed(line);
  return (tag_length(line) && !contains(line, "))")) || is_typed_dependency(line);
}

bool is_heading(std::string_view line) {
  line = trimmed(line);
  if (contains(line, "))")) return false;
  if (is_digits(line) || is_count_of_parses(line)) return true;
  if (starts_with(line, "*x*")) return true;  // Penn's copyright
  if (line.size() >= 3 && line.find_first_not_of("-=*_~` ") == kNowhere) return true;
  std::string_view rest = line;
  const std::string word = take_word(rest);
  return !word.empty() &&
         contains(" sentence sent tree parse parsing id doc document file ", word) &&
         std::any_of(line.begin(), line.end(), is_digit);
}

bool is_count_of_parses(std::string_view line) {
  line = trimmed(line);
  const size_t space = line.find_first_of(" \t");
  return space != kNowhere && is_digits(line.substr(0, space)) &&
         line.find_first_of(" \t()", space + 1) == kNowhere;
}

bool is_score_line(std::string_view line) {
  line = trimmed(line);
  if (starts_with(line, "<") || line.empty() || scores_and_tags(line) < line.size()) return false;
  return !is_digits(line) && !is_count_of_parses(line) &&
         !(contains(line, "<") && is_failure_mark(line));
}

std::string_view sentence_element(std::string_view line) {
  if (!tag_length(line)) return {};
  const std::string_view name = line.substr(1, line.find_first_of(" \t/>") - 1);
  const bool is_known =
      contains(" s seg sent sentence parse tree ", " " + in_lower_case(name) + " ");
  return is_known ? name : std::string_view();
}

bool closes_element(std::string_view line, std::string_view name) {
  if (!contains(line, "/")) return false;
  const bool closes_itself =
      sentence_element(line) == name && ends_with(line.substr(0, tag_length(line)), "/>");
  return closes_itself || contains(line, "</" + std::string(name) + ">");
}

size_t scores_and_tags(std::string_view line) {
  std::string_view rest = line;
  while (const size_t length = std::max(tag_length(rest), score_length(rest))) {
    rest.remove_prefix(length);
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t"), rest.size()));
  }
  return line.size() - rest.size();
}

bool is_sentence_of(std::string_view line, std::string_view tree) {
  if (contains(line, "))")) return false;  // a damaged tree may have its neighbour's words
  const std::string sentence = in_lower_case(line);
  size_t bytes = 0, found = 0, place = 0;
  bool after_opening = false;
  Cursor text{tree.data(), tree.data() + tree.size(), 1};
  for (text.skip_space(); !text.done(); text.skip_space()) {
    const std::string_view token = text.token();
    const bool is_label = std::exchange(after_opening, token.empty() && *text.at++ == '(');
    // Parsers rewrite punctuation, and treebanks add traces.
    if (token.empty() || is_label || !is_spelled(token.front())) continue;
    bytes += token.size();
    const size_t at = sentence.find(in_lower_case(token), place);
    if (at == kNowhere) continue;
    found += token.size();
    place = at + token.size();
  }
  // The line may have an identifier or tags besides.
  const auto spelled = size_t(std::count_if(line.begin(), line.end(), is_spelled));
  return found > 0 && 4 * found >= 3 * bytes && 4 * found >= spelled;
}

}  // namespace dtk
