// What parsers and treebanks write between their trees, and is no example: comments, SGML, scores,
// and the sentences themselves. A line here has no white space at its start, and no line break.
#pragma once

#include <string_view>

namespace dtk {

// What a parser writes in place of a tree, such as SENTENCE_SKIPPED_OR_UNPARSABLE or "null".
bool is_failure_mark(std::string_view line);

bool is_comment(std::string_view line);
// What ends the comment of several lines that `line` opens, or nothing.
std::string_view block_comment_end(std::string_view line);
// A line of SGML with no tree on it, or one of the Stanford Parser's typed dependencies.
bool is_annotation(std::string_view line);
// "Sentence 12", a bare whole number, a rule of hyphens, or a count of parses.
bool is_heading(std::string_view line);
// BLLIP's line above a sentence's scores and parses: their number, and the sentence's name.
bool is_count_of_parses(std::string_view line);
// A line that starts with a score and holds only scores and tags. A whole number is a heading.
bool is_score_line(std::string_view line);
// The name of the tag that opens the line, if it is one such as <s> that stands for a sentence.
std::string_view sentence_element(std::string_view line);
bool closes_element(std::string_view line, std::string_view name);

// How many bytes of tags, scores and white space the line starts with.
size_t scores_and_tags(std::string_view line);

// Whether the line has the words of the tree, whose brackets need not balance.
bool is_sentence_of(std::string_view line, std::string_view tree);

}  // namespace dtk
