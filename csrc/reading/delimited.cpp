#include "reading/delimited.hpp"

#include "reading/notation.hpp"
#include "reading/text.hpp"

namespace dtk {
namespace {

using Line = std::vector<std::string_view>;

class Splitter {
 public:
  Splitter(std::string_view text, bool last, const Dialect& dialect)
      : text_(text), last_(last), dialect_(dialect) {}

  TableRows split(uint64_t line) {
    Cells& cells = rows_.cells;
    cells.text.reserve(text_.size());
    for (size_t& start = rows_.bytes_read; start < text_.size();) {
      size_t end = line_end(start);
      if (end == kNowhere) break;
      TableRows::Place place{line, 1, false};
      split_line(start, end, line_);
      bool is_quoted = std::any_of(line_.begin(), line_.end(), opens_quotes);
      if (is_quoted) {
        const bool whole = is_whole(line_);
        const Quoted quoted = read_quoted(start, whole);
        if (quoted.end == kNowhere) break;
        is_quoted = quoted.sound && (!whole || is_whole(open_row()));
        if (is_quoted || !whole) {
          place = {line, quoted.lines, !quoted.sound};
          end = quoted.end;
        }
      }
      if (!is_quoted) {
        cells.truncate(cells.rows());
        for (std::string_view cell : line_) cells.add(cell);
      }
      // In a table of one column, pandas writes a missing value as two quotation marks.
      const size_t first = cells.cell_starts[cells.row_starts.back()];
      const bool is_blank = trimmed(std::string_view(cells.text).substr(first)).empty();
      if (is_blank && text_.substr(start, end - start) != "\"\"") {
        cells.truncate(cells.rows());
      } else {
        cells.close_row();
        rows_.places.push_back(place);
      }
      line += place.lines_spanned;
      start = std::min(end + 1, text_.size());
    }
    cells.truncate(cells.rows());
    return std::move(rows_);
  }

 private:
  struct Quoted {
    size_t end;  // of its last line, or kNowhere if more text is needed
    uint64_t lines;
    bool sound;
  };

  static bool opens_quotes(std::string_view cell) {
    const size_t first = cell.find_first_not_of(' ');
    return first != kNowhere && cell[first] == '"';
  }

  static bool is_bracketed(std::string_view cell) {
    cell = trimmed(cell);
    return starts_with(cell, "(") && ends_with(cell, ")");
  }

  size_t line_end(size_t start) const {
    const size_t end = text_.find('\n', start);
    return end == kNowhere && last_ ? text_.size() : end;
  }

  void split_line(size_t start, size_t end, Line& cells) const {
    cells.clear();
    std::string_view rest = text_.substr(start, end - start);
    for (size_t at; (at = rest.find(dialect_.separator)) != kNowhere; rest.remove_prefix(at + 1)) {
      cells.push_back(rest.substr(0, at));
    }
    cells.push_back(rest);
  }

  bool is_whole(const Line& cells) const {
    if (dialect_.separator == '\t' && 1 < dialect_.width && dialect_.width <= cells.size()) {
      return true;
    }
    if (dialect_.tree_column == Dialect::kAnyColumn) {
      return std::any_of(cells.begin(), cells.end(), is_bracketed);
    }
    return size_t(dialect_.tree_column) < cells.size() && is_bracketed(cells[dialect_.tree_column]);
  }

  const Line& open_row() {
    const Cells& cells = rows_.cells;
    other_.clear();
    for (size_t i = cells.row_starts.back() + 1; i < cells.cell_starts.size(); ++i) {
      other_.push_back(cells.cell(cells.rows(), other_.size()));
    }
    return other_;
  }

  // Adds the cells of the row that starts at `at`, as RFC 4180 has it, and closes no row. Spaces
  // before a cell are padding. So are those after its quotes, unless the line is `whole` as it is.
  Quoted read_quoted(size_t at, bool whole) {
    Cells& cells = rows_.cells;
    Quoted row{line_end(at), 1, false};
    const auto until = [&](char c) { return text_.substr(0, row.end).find(c, at); };
    const auto next_is = [&](char c) { return at < row.end && text_[at] == c; };
    for (;; ++at) {
      while (next_is(' ')) ++at;
      if (next_is('"')) {
        for (++at;;) {
          if (const size_t quote = until('"'); quote != kNowhere) {
            cells.text.append(text_.substr(at, quote - at));
            at = quote + 1;
            if (!next_is('"')) break;
            cells.text += text_[at++];
            continue;
          }
          cells.text.append(text_.substr(at, row.end + 1 - at));
          at = row.end + 1;
          if (last_ && at >= text_.size()) return row;
          row = {line_end(at), row.lines + 1, false};
          if (row.end == kNowhere) return row;
          if (whole) split_line(at, row.end, other_);
          if (whole && is_whole(other_)) return row;
        }
        cells.add("");
        while (!whole && next_is(' ')) ++at;
        if (at < row.end && !next_is(dialect_.separator)) return row;
      } else {
        const size_t end = std::min(until(dialect_.separator), row.end);
        cells.add(text_.substr(at, end - at));
        at = end;
      }
      if (at == row.end) return {row.end, row.lines, true};
    }
  }

  std::string_view text_;
  bool last_;
  Dialect dialect_;
  TableRows rows_;
  Line line_, other_;
};

}  // namespace

TableRows split_rows(std::string_view text, uint64_t first_line, bool last,
                     const Dialect& dialect) {
  return Splitter(text, last, dialect).split(first_line);
}

std::optional<Piece> read_plain_trees(const TableRows& rows, const Dialect& dialect,
                                      std::string_view source, Combine combine, bool unlabelled) {
  Piece piece;
  piece.forest.sources.intern(source);
  const Cells& cells = rows.cells;
  const auto column = size_t(dialect.tree_column);
  if (column >= dialect.width) return std::nullopt;
  piece.reserve_for_brackets(cells.text.size());
  for (size_t r = 0; r < cells.rows(); ++r) {
    if (rows.places[r].badly_quoted || cells.width(r) != dialect.width) return std::nullopt;
    uint64_t line = rows.places[r].line;
    for (size_t c = 0; c < dialect.width; ++c) {
      const std::string_view cell = cells.cell(r, c);
      if (c != column) piece.cells.add(cell);
      if (c == column || rows.places[r].lines_spanned == 1) continue;
      if (contains(cell, "))")) return std::nullopt;  // a stray quote may have swallowed rows
      if (c < column) line += std::count(cell.begin(), cell.end(), '\n');
    }
    piece.cells.close_row();
    const std::string_view tree = cells.cell(r, column);
    // The rest may be Python's notation, or a row that is no data: a rule, a comment or a header.
    const std::string_view start = trimmed(tree).substr(0, 2), first = cells.cell(r, 0);
    const bool has_data = !first.empty() && (is_letter(first[0]) || is_digit(first[0]));
    const bool is_plain =
        tree.empty() ? has_data : starts_with(start, "(") && start != "('" && start != "(\"";
    if (!is_plain || contains(tree, "\\n") ||
        add_example(piece.forest, tree, {0, line}, combine, unlabelled) ||
        foreign_notation(piece.forest, tree, unlabelled)) {
      return std::nullopt;
    }
  }
  return piece;
}

}  // namespace dtk
