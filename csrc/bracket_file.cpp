#include "bracket_file.hpp"

#include <algorithm>
#include <new>

namespace dtk {
namespace {

// A record longer than this is taken to hold many trees, as in a file with no line breaks.
constexpr ptrdiff_t kLongRecord = 1 << 20;

void skip_to_line_end(Cursor& text) { text.at = std::find(text.at, text.end, '\n'); }

// Whether what follows `text` has come far enough for no later piece to change a fault in it.
bool settled(Cursor text, bool last) {
  const char* start = text.at;
  skip_to_line_end(text);
  return last || !text.done() || text.at - start > kLongRecord;
}

// Whether only brackets follow, which more text may complete as a failed parse such as "(())".
bool may_be_failed_parse(Cursor text) {
  const char* start = text.at;
  for (; !text.done() && (*text.at == '(' || *text.at == ')'); text.skip_space()) ++text.at;
  return text.done() && text.at - start <= kLongRecord;
}

// Such a line is a damaged first tree, and must not pass for a title.
bool ends_as_a_tree(std::string_view line) {
  line = line.substr(0, line.find_last_not_of(" \t") + 1);
  return line.size() > 2 && line.substr(line.size() - 2) == "))";
}

// Whether a later row has the root of row `first`, and so is a tree of its own and no part of that.
bool repeats_root(const Forest& forest, size_t first) {
  for (size_t r = first + 1; r < forest.rows(); ++r) {
    const Row a = forest.row(first), b = forest.row(r);
    if (a.nodes == 0 || b.nodes == 0 || a.labels[0] == b.labels[0]) return true;
  }
  return false;
}

}  // namespace

BracketFile::Piece BracketFile::feed(std::string_view more, bool last) {
  Piece piece;
  pending_.append(more);
  if (!last && pending_.size() < retry_at_) return piece;
  pending_.erase(0, read(pending_, last, piece));
  retry_at_ = 2 * pending_.size();
  return piece;
}

BracketFile::Piece BracketFile::feed(Stretch stretch) {
  const BracketFile& guesser = stretch.guesser_;
  // With nothing pending, the stretch starts the file or a record at the left edge.
  if (stretch.guess_ && pending_.empty() && !(trust_margin_ && guesser.flush_layout_)) {
    const uint64_t lines_before = line_ - 1;
    for (Origin& origin : stretch.guess_->forest.origins) origin.line += lines_before;
    if (!suspect_line_ && guesser.suspect_line_)
      suspect_line_ = lines_before + guesser.suspect_line_;
    line_ = lines_before + guesser.line_;
    flush_layout_ |= guesser.flush_layout_;
    in_title_ = false;
    margin_ = 0;
    return std::move(*stretch.guess_);
  }
  if (stretch.ending_ != Ending::kBeforeBracket) {
    return feed(stretch.text_, stretch.ending_ == Ending::kOfFile);
  }
  // Borrowing the next bracket ends the last record, so that the next guess can hold.
  Piece piece = feed(stretch.text_ += '(', false);
  pending_.pop_back();
  return piece;
}

void Stretch::make_guess() noexcept {
  if (ending_ == Ending::kAnywhere) return;
  try {
    BracketFile::Piece piece;
    guesser_.read(text_, true, piece);
    if (!piece.fatal && !guesser_.title_lines_ && piece.forest.rows()) guess_ = std::move(piece);
  } catch (const std::bad_alloc&) {
    // With no guess, the thread that reads the file meets the same error, and can report it.
  }
}

size_t BracketFile::read(std::string_view all, bool last, Piece& piece) {
  piece.forest.sources.intern(source_);
  Cursor text{all.data(), all.data() + all.size(), line_};
  if (!in_title_ || skip_title(text, last)) {
    while (!text.done() && read_record(text, last, piece)) {
    }
  }
  line_ = text.line;
  return size_t(text.at - all.data());
}

bool BracketFile::skip_title(Cursor& text, bool last) {
  for (;;) {
    Cursor ahead = text;
    const size_t indent = ahead.skip_space();
    if (ahead.done()) return false;
    const Cursor first = ahead;
    if (*first.at != '(') {
      skip_to_line_end(ahead);
      if (ahead.done() && !last) return false;
    }
    if (*first.at == '(' || ends_as_a_tree({first.at, size_t(ahead.at - first.at)})) {
      margin_ = indent == Cursor::kMidLine ? first.at - text.at : indent;
      text = first;
      in_title_ = false;
      return true;
    }
    text = ahead;
    ++title_lines_;
  }
}

bool BracketFile::read_record(Cursor& text, bool last, Piece& piece) {
  Forest& forest = piece.forest;
  const size_t first_row = forest.rows();
  const auto wait_for_text = [&] {
    forest.truncate(first_row);
    return false;
  };
  uint64_t margin_line = 0, repeated_root = 0;
  for (Cursor at = text;;) {
    const Cursor start = at;
    if (*at.at != '(') {
      // An extra closing bracket ends a tree early, so what came before it is no tree either.
      const bool several = repeats_root(forest, first_row);
      forest.truncate(first_row);
      if (!settled(at, last)) return false;
      mid_record_ |= several;
      return give_up_record(text, at.stray(), text, last, piece);
    }
    const auto outcome = parser_.parse(at, forest, margin_, trust_margin_);
    if (outcome == TreeParser::Outcome::kOutOfText && !last) return wait_for_text();
    if (outcome != TreeParser::Outcome::kParsed) {
      if (!last && may_be_failed_parse(start)) return wait_for_text();
      forest.truncate(forest.rows());
      if (!give_up_record(start, parser_.fault, text, last, piece)) return wait_for_text();
      trust_margin_ |= parser_.margin_line != 0;
      return true;
    }
    forest.close_row({0, start.line});
    margin_line = std::max(margin_line, parser_.margin_line);
    repeated_root = std::max(repeated_root, parser_.repeated_root);

    const size_t indent = at.skip_space();
    if (at.done() && !last) return wait_for_text();
    const bool ends = at.done() || (indent <= margin_ && *at.at != ')');
    if (ends || at.at - text.at > kLongRecord) {
      flush_layout_ |= margin_line != 0;
      if (!suspect_line_) suspect_line_ = repeated_root;
      mid_record_ = !ends;
      if (ends) margin_ = indent;
      text = at;
      return true;
    }
  }
}

// Makes one empty row of the text from `from` to the end of its record.
bool BracketFile::give_up_record(Cursor from, Fault fault, Cursor& text, bool last, Piece& piece) {
  if (!recover_) {
    piece.fatal = std::move(fault);
    return false;
  }
  Cursor at = from;
  size_t indent;
  do {
    skip_to_line_end(at);
    indent = at.skip_space();
  } while (!at.done() && (indent > margin_ || *at.at == ')'));

  if (flush_layout_ || mid_record_ || at.at - from.at > kLongRecord) {
    fault.cause += "; the layout does not show where the next tree starts, so reading cannot go on";
    piece.fatal = std::move(fault);
    return false;
  }
  if (at.done() && !last) return false;
  piece.bad_rows.push_back({piece.forest.rows(), std::move(fault)});
  piece.forest.close_row({0, from.line});
  margin_ = indent;
  text = at;
  return true;
}

}  // namespace dtk
