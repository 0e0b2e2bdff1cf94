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

// Whether the text starts with a short bracket such as (p=0.01). No other can be a score.
bool may_be_score(std::string_view text) {
  const std::string_view ahead = text.substr(0, 12);
  const auto sign = std::find_if(ahead.begin() + 1, ahead.end(), [](char c) {
    return c == '=' || c == ' ' || c == '(' || c == ')' || c == '\n';
  });
  return sign != ahead.end() && *sign == '=';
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
  trees += next.trees;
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
  if (pending_.size() > kMostPendingBytes && !piece.fatal) {
    piece.fatal =
        Fault{layout_.lines + 1, "what starts here is longer than the limit of " +
                                     std::to_string(kMostPendingBytes) + " bytes for one tree"};
  }
  retry_at_ = std::min(2 * pending_.size(), kMostPendingBytes + 1);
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
  Piece piece;
  piece.reserve_for_brackets(text.size());
  const auto layout = guess_into(piece, std::move(source), unlabelled, text, ending);
  return layout ? std::optional(Guess{std::move(piece), *layout}) : std::nullopt;
}

std::optional<Layout> BracketFile::guess_into(Piece& piece, std::string source, bool unlabelled,
                                              std::string_view text, Ending ending) {
  if (ending == Ending::kAnywhere) return std::nullopt;
  BracketFile guesser(std::move(source), unlabelled, false);
  guesser.role_ = Role::kGuessing;
  guesser.last_ = ending == Ending::kOfFile;
  std::string& with_next_bracket = guesser.pending_;
  if (!guesser.last_) {
    with_next_bracket.reserve(text.size() + 1);
    with_next_bracket.append(text) += '(';
  }
  const size_t bytes_read = guesser.read(guesser.last_ ? text : with_next_bracket, piece);
  const bool whole = bytes_read == text.size() && !piece.fatal;
  if (!whole || !guesser.has_rows_ || guesser.layout_.title_lines) return std::nullopt;
  return guesser.layout_;
}

bool BracketFile::accept(const Layout& guessed) {
  // With nothing pending, the stretch starts the file or a record at the left edge.
  if (!pending_.empty() || gap_.sentences.above || (trust_margin_ && guessed.flush)) return false;
  layout_.append(guessed);
  started_ = has_rows_ = true;
  margin_ = 0;
  gap_ = {};
  return true;
}

size_t BracketFile::read(std::string_view all, Piece& piece) {
  source_id_ = piece.forest.sources.intern(source_);
  const size_t earlier_rows = piece.forest.rows();
  Cursor text{all.data(), all.data() + all.size(), layout_.lines + 1};
  if (started_ || find_first_record(text)) {
    while (!text.done() && read_record(text, piece))
      has_rows_ |= piece.forest.rows() > earlier_rows;
  }
  layout_.lines = text.line - 1;
  return size_t(text.at - all.data());
}

bool BracketFile::find_first_record(Cursor& text) {
  Cursor first = text;
  const size_t indent = first.skip_space(/*starts_line=*/true);
  if (first.done()) return false;
  margin_ = indent;
  if (first.line > text.line && *first.at == '(') layout_.gaps = layout_.first_gap = 1;
  text = first;
  return started_ = true;
}

bool BracketFile::read_record(Cursor& text, Piece& piece) {
  Forest& forest = piece.forest;
  Record record{forest.rows(), !mid_record_, gap_};
  const auto wait_for_text = [&] {
    forest.truncate(record.first_row);
    return false;
  };
  for (Cursor at = text;;) {
    const Cursor start = at;
    const Aside aside = pass_aside(at, record, piece);
    if (aside == Aside::kNeedsText) return wait_for_text();
    if (aside == Aside::kAlone) return give_up_companion(text, piece);
    if (aside == Aside::kPassed) {
      ++record.seen.asides;
    } else if (*at.at != '(') {
      // An extra closing bracket ends a tree early, so what came before it is no tree either.
      mid_record_ |= repeats_root(forest, record.first_row);
      forest.truncate(record.first_row);
      return give_up_record(text, at.stray(), text, piece, {});
    } else if (const auto outcome = parser_.parse(at, forest, margin_, trust_margin_);
               outcome != TreeParser::Outcome::kParsed) {
      if (!last_ &&
          (outcome == TreeParser::Outcome::kOutOfText || may_be_failed_parse(start, kLongRecord))) {
        return wait_for_text();
      }
      forest.truncate(forest.rows());
      if (!give_up_record(start, parser_.fault, text, piece, {})) return wait_for_text();
      trust_margin_ |= parser_.margin_line != 0;
      return true;
    } else if (!keep_tree(start, at, record, piece)) {
      return wait_for_text();
    }

    const uint64_t last_line = at.line;
    const auto indent = move_to_next_item(at, record);
    if (!indent) return wait_for_text();
    const bool is_at_margin = *indent <= margin_ && !at.done() && *at.at != ')';
    const bool ends = at.done() || (has_trees(record, piece) ? is_at_margin : record.starts_line);
    if (!ends && size_t(at.at - text.at) <= kLongRecord) continue;

    if (ends && !record.tree.empty() && !at.done() && *at.at == '(') {
      ++(at.line == last_line + 1 ? record.seen.adjacent : record.seen.gaps);
      if (record.seen.gaps && !layout_.first_gap) layout_.first_gap = last_line + 1;
    }
    close_record(record, piece);
    mid_record_ = !ends;
    if (ends) margin_ = *indent;
    text = at;
    return true;
  }
}

// Keeps what the record has shown. Until now, it might have had to be read again with more text.
void BracketFile::close_record(const Record& record, const Piece& piece) {
  layout_.append(record.seen);
  if (record.seen.trees && record.gap.sentences.above && !usual_sentences_) {
    usual_sentences_ = record.gap.sentences;
  }
  gap_ = piece.forest.rows() > record.first_row ? Gap() : record.gap;
}

bool BracketFile::has_trees(const Record& record, const Piece& piece) const {
  return piece.forest.rows() > record.first_row || mid_record_;
}

BracketFile::Aside BracketFile::pass_aside(Cursor& text, Record& record, Piece& piece) {
  if (*text.at == '(' && !may_be_score(text.rest())) return Aside::kNone;
  const bool after_tree = has_trees(record, piece);
  if (record.starts_line && !after_tree) {
    if (const Aside aside = pass_companion(text, record); aside != Aside::kNone) return aside;
  }
  if (*text.at == '(') return pass_beside_tree(text);
  const Aside aside = record.starts_line ? pass_line(text, record, piece) : pass_beside_tree(text);
  if (aside != Aside::kNone || !recover_) return aside;
  return pass_text_beside_sound_tree(text, after_tree, piece);
}

// Makes a row of what was just parsed, unless that is a sentence which starts with a bracket.
bool BracketFile::keep_tree(Cursor start, Cursor& end, Record& record, Piece& piece) const {
  const bool after_tree = has_trees(record, piece);
  piece.forest.close_row({source_id_, start.line});
  if (!after_tree && end.line == start.line && is_flat(piece.forest)) {
    Cursor sentence = start;
    const Aside aside = pass_sentence_above(sentence, record.gap);
    if (aside == Aside::kNeedsText) return false;
    if (aside == Aside::kPassed) {
      piece.forest.truncate(record.first_row);
      end = sentence;
      ++record.seen.asides;
      return true;
    }
  }
  record.tree = {start.at, size_t(end.at - start.at)};
  note_tree(record.tree, start.line, piece);
  if (after_tree && record.starts_line && !record.seen.one_a_line) {
    piece.doubt({start.line,
                 "this tree is indented under the one before, but the brackets "
                 "make it a row of its own"});
  }
  if (piece.forest.has_fragments(piece.forest.rows() - 1)) record.seen.trees = 1;
  record.seen.one_a_line &= end.line == start.line;
  record.seen.flush |= parser_.margin_line != 0;
  return true;
}

// Passes white space, and the last tree's sentence if that is below it. Gives the indent there.
std::optional<size_t> BracketFile::move_to_next_item(Cursor& text, Record& record) const {
  size_t indent = text.skip_space();
  if (!text.done() && *text.at != '(' && indent != Cursor::kMidLine && !record.tree.empty()) {
    const Aside aside = pass_sentence_below(text, std::exchange(record.tree, {}), record.gap);
    if (aside == Aside::kNeedsText) return std::nullopt;
    if (aside == Aside::kPassed) indent = text.skip_space();
  }
  if (text.done() && !last_) return std::nullopt;
  record.starts_line = indent != Cursor::kMidLine;
  return indent;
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

// Makes one empty row of the text from `from` to the end of its record, or of a companion that is
// `alone` there.
bool BracketFile::give_up_record(Cursor from, Fault fault, Cursor& text, Piece& piece,
                                 Companion alone) {
  const auto line = rest_of_line(from);
  if (!line) return false;
  const bool is_mark = *from.at != '(' && is_failure_mark(*line);
  if (is_mark || alone.bytes)
    fault.cause += "; if the parser failed here, on_error zero keeps the row";
  if (!recover_) {
    piece.fatal = std::move(fault);
    return false;
  }
  const auto record = alone.bytes ? std::optional(from.rest().substr(0, alone.bytes))
                      : is_mark   ? line
                                  : rest_of_record(from, margin_);
  if (!record) return false;
  if ((layout_.flush && !alone.bytes) || mid_record_ || record->size() >= kLongRecord) {
    fault.cause += "; the layout does not show where the next tree starts, so reading cannot go on";
    piece.fatal = std::move(fault);
    return false;
  }
  Cursor at = from;
  at.advance(alone.bytes ? alone.bytes : broken_length(*record));
  const size_t indent = at.skip_space();
  if (at.done() && !last_) return false;
  const bool is_text = *from.at != '(' && !contains(*record, "))");
  const Failure failure = alone.bytes && alone.kind == kScore ? Failure::kLoneScore
                          : is_text                           ? Failure::kText
                                                              : Failure::kOther;
  if (failure != Failure::kOther && gap_.unpaired != Failure::kOther && gap_.unpaired != failure) {
    gap_.unpaired = Failure::kOther;
  } else {
    piece.add_bad_row(std::move(fault), from.line);
    // A companion that is alone takes none of its own kind.
    gap_ = {};
    if (alone.bytes) gap_.below[alone.kind] = kAnyNumber;
    gap_.unpaired = failure;
  }
  if (indent != Cursor::kMidLine) margin_ = indent;
  text = at;
  return true;
}

}  // namespace dtk
