// Reads a file of bracketed trees, in any layout, from pieces of any size.
//
// Brackets alone say where a sound tree ends. Layout matters only for a broken one, which must
// become exactly one row for the later rows to keep their numbers. So the text is cut into records:
// a record starts with a line, and ends before the next line that is indented no deeper.
//
// To use several threads, a file is cut where a line starts with a bracket. Each stretch is parsed
// by itself, on the guess that it is whole, sound trees. BracketFile takes the stretches in order,
// and parses again those for which the guess was wrong.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "brackets.hpp"

namespace dtk {

// Where a stretch of text ends. kBeforeBracket is after a line break, with '(' to come.
enum class Ending { kAnywhere, kBeforeBracket, kOfFile };

class Stretch;

class BracketFile {
 public:
  struct BadRow {
    size_t row;  // in the forest of this piece, where it is empty
    Fault fault;
  };
  struct Piece {
    Forest forest;
    std::vector<BadRow> bad_rows;
    std::optional<Fault> fatal;  // nothing after this can be read
  };

  // Without `recover` the first fault is fatal.
  BracketFile(std::string source, bool unlabelled, bool recover)
      : source_(std::move(source)),
        unlabelled_(unlabelled),
        parser_(unlabelled),
        recover_(recover) {}

  // The rows that `text` completes. Lines end in '\n'. The rows never depend on how it was cut.
  Piece feed(std::string_view text, bool last);
  // The same, with the stretch's guess if that holds.
  Piece feed(Stretch stretch);

  // How many lines with text were passed over before the first that starts with a bracket.
  uint64_t title_lines() const { return title_lines_; }
  // A line where a tree seems to start inside another, although the brackets balance; or 0.
  uint64_t suspect_line() const { return suspect_line_; }

 private:
  friend class Stretch;

  // Reads what it can of `text`, and returns how many bytes that was.
  size_t read(std::string_view text, bool last, Piece& piece);
  // Each returns false when it cannot go on with the text at hand.
  bool skip_title(Cursor& text, bool last);
  bool read_record(Cursor& text, bool last, Piece& piece);
  bool give_up_record(Cursor from, Fault fault, Cursor& text, bool last, Piece& piece);

  std::string source_;
  bool unlabelled_;
  TreeParser parser_;
  bool recover_;

  std::string pending_;  // from the start of the first record not yet read
  size_t retry_at_ = 0;  // doubles, so that a huge tree is scanned a few times only
  uint64_t line_ = 1;
  size_t margin_ = 0;  // the indent of that record
  bool in_title_ = true;
  bool mid_record_ = false;    // the record holds several trees, so it cannot become one row
  bool flush_layout_ = false;  // sound trees have inner brackets at the margin
  bool trust_margin_ = false;  // a tree ran on, so from here a bracket at the margin starts one
  uint64_t title_lines_ = 0, suspect_line_ = 0;
};

class Stretch {
 public:
  Stretch(const BracketFile& file, std::string text, Ending ending)
      : text_(std::move(text)), ending_(ending), guesser_(file.source_, file.unlabelled_, false) {}

  size_t size() const { return text_.size(); }
  // Any thread may call it.
  void make_guess() noexcept;

 private:
  friend class BracketFile;

  std::string text_;
  Ending ending_;
  BracketFile guesser_;
  std::optional<BracketFile::Piece> guess_;  // with lines counted from 1
};

}  // namespace dtk
