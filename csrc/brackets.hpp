// The grammar of one bracketed tree. reading/bracket_file.hpp finds the trees in a file.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "forest.hpp"

namespace dtk {

struct Fault {
  uint64_t line;
  std::string cause;
};

// A place in UTF-8 text. Only ASCII white space separates tokens, but an indent may also have
// no-break spaces, as in text from a web page.
struct Cursor {
  static constexpr size_t kMidLine = SIZE_MAX;

  const char* at;
  const char* end;
  uint64_t line;

  bool done() const { return at == end; }
  std::string_view rest() const { return {at, size_t(end - at)}; }
  void advance(size_t bytes);
  // Up to the line break.
  void skip_line();
  // Returns the indent reached if a line starts here or on the way, or else kMidLine.
  size_t skip_space(bool starts_line = false);
  // The characters up to the next white space or bracket.
  std::string_view token();
  // The fault of the character here, which stands outside every tree.
  Fault stray() const;
};

// Where a bracket first closes none that the text has opened, or npos.
size_t first_stray_closing(std::string_view text);
bool balances(std::string_view text);

// For messages. It escapes control characters, which could drive a terminal, and no-break spaces.
std::string quoted_start(std::string_view text);
std::string label_too_long();

class TreeParser {
 public:
  enum class Outcome { kParsed, kOutOfText, kFailed };

  // With `unlabelled` every token is a word, and every bracket a node labelled X.
  explicit TreeParser(bool unlabelled) : unlabelled_(unlabelled) {}

  // Adds the nodes of the tree that opens at `text`, none for "(())", and closes no row. Unless it
  // returns kParsed, `fault` says why and the caller drops what was added. An inner bracket that
  // starts a line at an indent up to `margin` looks like the next tree: it is noted in
  // `margin_line`, and with `stop_at_margin` the tree fails there.
  Outcome parse(Cursor& text, Forest& forest, size_t margin = 0, bool stop_at_margin = false);
  // The same, without first trying the fast way of plain_tree.hpp.
  Outcome parse_any(Cursor& text, Forest& forest, size_t margin, bool stop_at_margin);

  Fault fault;
  uint64_t margin_line = 0;    // the first such bracket's line, or 0
  uint64_t repeated_root = 0;  // the line of such a bracket that has the root's label, or 0

 private:
  Outcome fail(uint64_t line, std::string cause);

  bool unlabelled_;
  std::vector<size_t> open_;
};

// What several trees in one example mean.
enum class Combine { kRefuse, kJoin, kSum };

// Adds all of `text` as one row, or leaves the rows as they were and returns the fault, with lines
// counted from 1. Blank text is a failed parse.
std::optional<Fault> add_example(Forest& forest, std::string_view text, Origin origin,
                                 Combine combine, bool unlabelled);

}  // namespace dtk
