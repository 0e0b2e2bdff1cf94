// Reads a file of bracketed trees, in any layout, from pieces of any size.
//
// Brackets alone say where a sound tree ends. Layout matters only for a broken one, which must
// become exactly one row for the later rows to keep their numbers. So the text is cut into records:
// a record starts with a line, and ends before the next line that is indented no deeper.
//
// To use several threads, a file is cut where a line starts with a bracket. Each
// stretch is parsed by itself, on the guess that it is whole, sound trees. BracketFile takes the
// stretches in order, and parses again those for which the guess was wrong.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reading/piece.hpp"

namespace dtk {

// Where a stretch of text ends. At a cut, that is after a line break and with '(' to come.
enum class Ending { kAnywhere, kAtCut, kOfFile };

// What the records so far have shown of a file.
struct Layout {
  uint64_t lines = 0;
  uint64_t trees = 0;        // records that hold a sound one
  uint64_t title_lines = 0;  // with text, above the first tree
  uint64_t asides = 0;       // comments and the like
  // Trees that follow on the next line, those that follow a blank line, and the first such line.
  uint64_t adjacent = 0, gaps = 0, first_gap = 0;
  bool one_a_line = true;
  bool flush = false;  // sound trees have inner brackets at the margin

  void append(const Layout& next);
  // Whether a blank line stands among trees that otherwise have one line each, as for a failure.
  bool may_lack_a_row() const { return first_gap && one_a_line && adjacent; }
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

  // Reads a stretch by itself. There is no guess unless it is whole, sound trees, with
  // nothing between them whose meaning depends on the rest of the file.
  static std::optional<Guess> guess(std::string source, bool unlabelled, std::string_view text,
                                    Ending ending);
  // The same, but it adds the rows to `piece`, which is of no use if there is no guess.
  static std::optional<Layout> guess_into(Piece& piece, std::string source, bool unlabelled,
                                          std::string_view text, Ending ending);
  // If the guess holds here, goes on as if its stretch had been fed.
  bool accept(const Layout& guessed);

  const Layout& layout() const { return layout_; }

 private:
  // A record longer than this is taken to hold many trees, as in a file with no line breaks.
  static constexpr size_t kLongRecord = 1 << 20;

  // As MOST_ROW_BYTES in dtk/io/source.py.
  static constexpr size_t kMostPendingBytes = 1 << 27;

  static constexpr int kMostLinesAbove = 8;  // from a sentence to its tree, or to its closing tag
  static constexpr size_t kAnyNumber = SIZE_MAX;

  enum class Role { kReading, kGuessing, kSurveying };
  // kAlone is a companion that has no tree.
  enum class Aside { kNone, kPassed, kNeedsText, kAlone };

  // What may go with a tree or stand in place of one: a line of scores, or a sentence's SGML
  // element that holds no tree. See companions.cpp.
  enum Kind { kScore, kElement };
  struct Companion {
    Kind kind = kScore;
    size_t bytes = 0;  // 0 if there is none
  };
  // How many companions of one kind, or lines of its sentence, a tree has.
  struct Sides {
    size_t above = 0, below = 0;
  };

  // What a bad row was made of. A score and a text in turn are one failed sentence.
  enum class Failure { kOther, kLoneScore, kText };
  // What has been passed since the last row.
  struct Gap {
    std::array<size_t, 2> below{};  // by kind: the companions that the row took
    Sides sentences;                // of the tree that comes next, or is being read
    bool has_count = false;         // BLLIP's, so a score is due
    Failure unpaired = Failure::kOther;
  };

  // The record that is being read. Its items are trees and asides.
  struct Record {
    size_t first_row;
    bool starts_line;  // true of the item at hand
    Gap gap;
    std::string_view tree = {};  // the last one
    Layout seen = {};
  };

  // Reads what it can of `text`, and returns how many bytes that was.
  size_t read(std::string_view text, Piece& piece);
  // Each returns false when it cannot go on with the text at hand.
  bool find_first_record(Cursor& text);
  bool read_record(Cursor& text, Piece& piece);
  bool keep_tree(Cursor start, Cursor& end, Record& record, Piece& piece) const;
  bool give_up_record(Cursor from, Fault fault, Cursor& text, Piece& piece, Companion alone);
  bool give_up_companion(Cursor& text, Piece& piece);
  // Finds out how many companions the trees have, from the first companion on.
  bool survey(Cursor text);

  bool has_trees(const Record& record, const Piece& piece) const;
  void close_record(const Record& record, const Piece& piece);
  void note_tree(std::string_view tree, uint64_t line, Piece& piece) const;

  // Each moves `text` to the end of what it passes.
  Aside pass_aside(Cursor& text, Record& record, Piece& piece);
  Aside pass_companion(Cursor& text, Record& record);
  Aside pass_whole_line(Cursor& text) const;
  Aside pass_line(Cursor& text, Record& record, Piece& piece) const;
  Aside pass_beside_tree(Cursor& text) const;
  Aside pass_sentence_above(Cursor& text, Gap& gap) const;
  Aside pass_sentence_below(Cursor& text, std::string_view tree, Gap& gap) const;
  Aside pass_text_beside_sound_tree(Cursor& text, bool after_tree, Piece& piece) const;

  // These are empty if more text could still change them.
  std::optional<size_t> move_to_next_item(Cursor& text, Record& record) const;
  std::optional<std::string_view> rest_of_line(Cursor text) const;
  std::optional<std::string_view> rest_of_record(Cursor text, size_t margin) const;
  std::optional<Companion> companion_at(Cursor text) const;
  // Whether a row follows after at most `most` companions of this kind.
  std::optional<bool> leads_to_row(Cursor text, Kind kind, size_t most) const;

  std::string source_;
  uint32_t source_id_ = 0;  // in the piece at hand
  bool unlabelled_;
  TreeParser parser_;
  bool recover_;
  Role role_ = Role::kReading;

  std::string pending_;  // from the start of the first record not yet read
  size_t retry_at_ = 0;  // doubles, so that a huge tree is scanned a few times only
  bool last_ = false;    // no more text will come
  Layout layout_;
  size_t margin_ = 0;  // the indent of that record
  bool started_ = false, has_rows_ = false;
  bool mid_record_ = false;    // the record holds several trees, so it cannot become one row
  bool trust_margin_ = false;  // a tree ran on, so from here a bracket at the margin starts one

  Gap gap_;
  std::optional<std::array<Sides, 2>> usual_;  // by kind of companion
  std::optional<Sides> usual_sentences_;       // as the first tree had them that had any above it
  std::array<std::vector<uint64_t>, 2> companion_lines_;  // by kind, in a survey
};

}  // namespace dtk
