#include "reading/bracket_file.hpp"

#include <algorithm>
#include <utility>

#include "reading/asides.hpp"
#include "reading/notation.hpp"
#include "reading/text.hpp"

namespace dtk {
namespace {

// Whether only brackets follow, which more text may complete as a failed parse such as "(())".
bool may_be_failed_parse(Cursor text, size_t most_bytes) {
  const char* start = text.at;
  for (; !text.done() && (*text.at == '(' || *text.at == ')'); text.skip_space()) ++text.at;
  return text.done() && size_t(text.at - start) <= most_bytes;
}

// Whether a later row has the root of row `first`, and so is a tree of its own and no part of that.
bool repeats_root(const Forest& forest, size_t first) {
  for (size_t r = first + 1; r < forest.rows(); ++r) {
    const Row a = forest.row(first), b = forest.row(r);
    if (a.nodes == 0 || b.nodes == 0 || a.labels[0] == b.labels[0]) return true;
  }
  return false;
}

// Whether the last row is one bracket around nothing but words.
bool is_flat(const Forest& forest) {
  const Row row = forest.row(forest.rows() - 1);
  return row.nodes > 0 &&
         std::all_of(row.sizes + 1, row.sizes + row.nodes, [](uint32_t size) { return size == 1; });
}

// How much of a broken record is broken. After a tree with too many closing brackets, sound trees
// with the same root may follow on its line.
size_t broken_length(std::string_view record) {
  const size_t stray = first_stray_closing(record);
  const size_t next = record.find_first_not_of(") \t", stray);
  if (record.front() != '(' || next == kNowhere || record[next] != '(') return record.size();
  const auto root = [&](size_t at) {
    return Cursor{record.data() + at + 1, record.data() + record.size(), 1}.token();
  };
  return root(0) == root(next) && balances(record.substr(next)) ? next : record.size();
}

}  // namespace

void Layout::append(const Layout& next) {
  if (!first_gap && next.first_gap) first_gap = lines + next.first_gap;
  lines += next.lines;
  title_lines += next.title_lines;
  asides += next.asides;
  adjacent += next.adjacent;
  gaps += next.gaps;
  one_a_line &= next.one_a_line;
  flush |= next.flush;
}

Piece BracketFile::feed(std::string_view more, Ending ending) {
  Piece piece;
  if (pending_.empty()) pending_.reserve(more.size() + 1);
  pending_.append(more);
  last_ = ending == Ending::kOfFile;
  if (!last_ && pending_.size() < retry_at_) return piece;
  // Borrowing the next bracket ends the last record, so that the next guess can hold.
  if (ending == Ending::kAtCut) pending_ += '(';
  pending_.erase(0, read(pending_, piece));
  if (ending == Ending::kAtCut) pending_.pop_back();
  retry_at_ = 2 * pending_.size();
  return piece;
}

Piece BracketFile::feed(std::string_view text, Ending ending, std::optional<Guess> guess) {
  const uint64_t lines_before = layout_.lines;
  if (!guess || !accept(guess->layout)) return feed(text, ending);
  guess->piece.move_down(lines_before);
  return std::move(guess->piece);
}

std::optional<BracketFile::Guess> BracketFile::guess(std::string source, bool unlabelled,
                                                     std::string_view text, Ending ending) {
  if (ending == Ending::kAnywhere) return std::nullopt;
  BracketFile guesser(std::move(source), unlabelled, false);
  Piece piece = guesser.feed(text, ending);
  const bool whole = guesser.pending_.empty() && !piece.fatal;
  if (!whole || !guesser.has_rows_ || guesser.layout_.title_lines) return std::nullopt;
  return Guess{std::move(piece), guesser.layout_};
}

bool BracketFile::accept(const Layout& guessed) {
  // With nothing pending, the stretch starts the file or a record at the left edge.
  if (!pending_.empty() || (trust_margin_ && guessed.flush)) return false;
  layout_.append(guessed);
  started_ = has_rows_ = true;
  margin_ = 0;
  return true;
}

size_t BracketFile::read(std::string_view all, Piece& piece) {
  piece.forest.sources.intern(source_);
  Cursor text{all.data(), all.data() + all.size(), layout_.lines + 1};
  if (started_ || find_first_record(text)) {
    while (!text.done() && read_record(text, piece)) has_rows_ |= piece.forest.rows() > 0;
  }
  layout_.lines = text.line - 1;
  return size_t(text.at - all.data());
}

bool BracketFile::find_first_record(Cursor& text) {
  Cursor first = text;
  const size_t indent = first.skip_space();
  if (first.done()) return false;
  margin_ = indent == Cursor::kMidLine ? first.at - text.at : indent;
  if (first.line > text.line && *first.at == '(') layout_.gaps = layout_.first_gap = 1;
  text = first;
  return started_ = true;
}

bool BracketFile::read_record(Cursor& text, Piece& piece) {
  Forest& forest = piece.forest;
  const size_t first_row = forest.rows();
  const auto wait_for_text = [&] {
    forest.truncate(first_row);
    return false;
  };
  Layout seen;
  std::string_view tree;  // the last one
  bool starts_line = !mid_record_;
  for (Cursor at = text;;) {
    const Cursor start = at;
    const bool after_tree = forest.rows() > first_row || mid_record_;
    Aside aside = Aside::kNone;
    if (*at.at != '(' || after_tree) {
      aside = starts_line && *at.at != '(' ? pass_line(at, piece, seen) : pass_beside_tree(at);
    }
    if (aside == Aside::kNone && *at.at != '(' && recover_) {
      aside = pass_text_beside_sound_tree(at, after_tree, piece);
    }
    if (aside == Aside::kNeedsText) return wait_for_text();

    if (aside == Aside::kPassed) {
      ++seen.asides;
    } else if (*at.at != '(') {
      // An extra closing bracket ends a tree early, so what came before it is no tree either.
      mid_record_ |= repeats_root(forest, first_row);
      forest.truncate(first_row);
      return give_up_record(text, at.stray(), text, piece);
    } else if (const auto outcome = parser_.parse(at, forest, margin_, trust_margin_);
               outcome != TreeParser::Outcome::kParsed) {
      if (!last_ &&
          (outcome == TreeParser::Outcome::kOutOfText || may_be_failed_parse(start, kLongRecord))) {
        return wait_for_text();
      }
      forest.truncate(forest.rows());
      if (!give_up_record(start, parser_.fault, text, piece)) return wait_for_text();
      trust_margin_ |= parser_.margin_line != 0;
      return true;
    } else {
      forest.close_row({0, start.line});
      // A sentence may start with a bracket too.
      Cursor sentence = start;
      if (!after_tree && at.line == start.line && is_flat(forest)) {
        aside = pass_sentence_above(sentence);
      }
      if (aside == Aside::kNeedsText) return wait_for_text();
      if (aside == Aside::kPassed) {
        forest.truncate(first_row);
        at = sentence;
        ++seen.asides;
      } else {
        tree = {start.at, size_t(at.at - start.at)};
        note_tree(tree, start.line, piece);
        if (after_tree && starts_line && !seen.one_a_line) {
          piece.doubt({start.line,
                       "this tree is indented under the one before, but the brackets "
                       "make it a row of its own"});
        }
        seen.one_a_line &= at.line == start.line;
        seen.flush |= parser_.margin_line != 0;
      }
    }

    const uint64_t last_line = at.line;
    size_t indent = at.skip_space();
    if (!at.done() && *at.at != '(' && indent != Cursor::kMidLine && !tree.empty()) {
      aside = pass_sentence_below(at, std::exchange(tree, {}));
      if (aside == Aside::kNeedsText) return wait_for_text();
      if (aside == Aside::kPassed) indent = at.skip_space();
    }
    if (at.done() && !last_) return wait_for_text();
    starts_line = indent != Cursor::kMidLine;
    const bool has_trees = forest.rows() > first_row || mid_record_;
    const bool ends = at.done() || (has_trees ? indent <= margin_ && *at.at != ')' : starts_line);
    if (ends || size_t(at.at - text.at) > kLongRecord) {
      if (ends && !tree.empty() && !at.done() && *at.at == '(') {
        ++(at.line == last_line + 1 ? seen.adjacent : seen.gaps);
        if (seen.gaps && !layout_.first_gap) layout_.first_gap = last_line + 1;
      }
      layout_.append(seen);
      mid_record_ = !ends;
      if (ends) margin_ = indent;
      text = at;
      return true;
    }
  }
}

void BracketFile::note_tree(std::string_view tree, uint64_t line, Piece& piece) const {
  if (parser_.repeated_root) {
    piece.doubt({parser_.repeated_root,
                 "this looks like a new tree, but the brackets put it inside the one before; "
                 "check that none is misplaced"});
  }
  if (auto doubt = foreign_notation(piece.forest, tree, unlabelled_)) {
    piece.doubt({line + doubt->line - 1, std::move(doubt->cause)});
  }
}

// Makes one empty row of the text from `from` to the end of its record.
bool BracketFile::give_up_record(Cursor from, Fault fault, Cursor& text, Piece& piece) {
  const auto line = rest_of_line(from);
  if (!line) return false;
  const bool is_mark = *from.at != '(' && is_failure_mark(*line);
  if (is_mark) fault.cause += "; if the parser failed here, on_error zero keeps the row";
  if (!recover_) {
    piece.fatal = std::move(fault);
    return false;
  }
  const auto record = is_mark ? line : rest_of_record(from, margin_);
  if (!record) return false;
  if (layout_.flush || mid_record_ || record->size() >= kLongRecord) {
    fault.cause += "; the layout does not show where the next tree starts, so reading cannot go on";
    piece.fatal = std::move(fault);
    return false;
  }
  Cursor at = from;
  at.advance(broken_length(*record));
  const size_t indent = at.skip_space();
  if (at.done() && !last_) return false;
  piece.add_bad_row(std::move(fault), from.line);
  if (indent != Cursor::kMidLine) margin_ = indent;
  text = at;
  return true;
}

}  // namespace dtk
