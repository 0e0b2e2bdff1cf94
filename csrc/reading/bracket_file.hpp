// Reads a file of bracketed trees, in any layout, from pieces of any size.
//
// Brackets alone say where a sound tree ends. Layout matters only for a broken one, which must
// become exactly one row for the later rows to keep their numbers. So the text is cut into records:
// a record starts with a line, and ends before the next line that is indented no deeper.
//
// To use several threads or machines, a file is cut where a line starts with a bracket. Each
// stretch is parsed by itself, on the guess that it is whole, sound trees. BracketFile takes the
// stretches in order, and parses again those for which the guess was wrong.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "reading/piece.hpp"

namespace dtk {

// Where a stretch of text ends. At a cut, that is after a line break and with '(' to come.
enum class Ending { kAnywhere, kAtCut, kOfFile };

// What the records so far have shown of a file.
struct Layout {
  uint64_t lines = 0;
  uint64_t title_lines = 0;  // with text, above the first tree
  uint64_t asides = 0;       // comments and the like
  // Trees that follow on the next line, those that follow a blank line, and the first such line.
  uint64_t adjacent = 0, gaps = 0, first_gap = 0;
  bool one_a_line = true;
  bool flush = false;  // sound trees have inner brackets at the margin

  void append(const Layout& next);
};

class BracketFile {
 public:
  struct Guess {
    Piece piece;  // with lines counted from 1
    Layout layout;
  };

  // Without `recover` the first fault is fatal.
  BracketFile(std::string source, bool unlabelled, bool recover)
      : source_(std::move(source)),
        unlabelled_(unlabelled),
        parser_(unlabelled),
        recover_(recover) {}

  // The rows that `text` completes. Lines end in '\n'. The rows never depend on how it was cut.
  Piece feed(std::string_view text, Ending ending);
  // The same, with the guess if that holds.
  Piece feed(std::string_view text, Ending ending, std::optional<Guess> guess);

  // Reads a stretch by itself. There is no guess unless it is whole, sound trees.
  static std::optional<Guess> guess(std::string source, bool unlabelled, std::string_view text,
                                    Ending ending);
  // If the guess holds here, goes on as if its stretch had been fed.
  bool accept(const Layout& guessed);

  const std::string& source() const { return source_; }
  bool unlabelled() const { return unlabelled_; }
  const Layout& layout() const { return layout_; }

 private:
  // A record longer than this is taken to hold many trees, as in a file with no line breaks.
  static constexpr size_t kLongRecord = 1 << 20;

  enum class Aside { kNone, kPassed, kNeedsText };

  // The record that is being read. Its items are trees and asides.
  struct Record {
    size_t first_row;
    bool starts_line;            // true of the item at hand
    std::string_view tree = {};  // the last one
    Layout seen = {};
  };

  // Reads what it can of `text`, and returns how many bytes that was.
  size_t read(std::string_view text, Piece& piece);
  // Each returns false when it cannot go on with the text at hand.
  bool find_first_record(Cursor& text);
  bool read_record(Cursor& text, Piece& piece);
  bool keep_tree(Cursor start, Cursor& end, Record& record, Piece& piece) const;
  bool give_up_record(Cursor from, Fault fault, Cursor& text, Piece& piece);

  bool has_trees(const Record& record, const Piece& piece) const;
  void note_tree(std::string_view tree, uint64_t line, Piece& piece) const;

  // Each moves `text` to the end of what it passes.
  Aside pass_aside(Cursor& text, Record& record, Piece& piece) const;
  Aside pass_whole_line(Cursor& text) const;
  Aside pass_line(Cursor& text, Piece& piece, Layout& seen) const;
  Aside pass_beside_tree(Cursor& text) const;
  Aside pass_sentence_above(Cursor& text) const;
  Aside pass_sentence_below(Cursor& text, std::string_view tree) const;
  Aside pass_text_beside_sound_tree(Cursor& text, bool after_tree, Piece& piece) const;

  // These are empty if more text could still change them.
  std::optional<size_t> move_to_next_item(Cursor& text, Record& record) const;
  std::optional<std::string_view> rest_of_line(Cursor text) const;
  std::optional<std::string_view> rest_of_record(Cursor text, size_t margin) const;

  std::string source_;
  bool unlabelled_;
  TreeParser parser_;
  bool recover_;

  std::string pending_;  // from the start of the first record not yet read
  size_t retry_at_ = 0;  // doubles, so that a huge tree is scanned a few times only
  bool last_ = false;    // no more text will come
  Layout layout_;
  size_t margin_ = 0;  // the indent of that record
  bool started_ = false, has_rows_ = false;
  bool mid_record_ = false;    // the record holds several trees, so it cannot become one row
  bool trust_margin_ = false;  // a tree ran on, so from here a bracket at the margin starts one
};

}  // namespace dtk
