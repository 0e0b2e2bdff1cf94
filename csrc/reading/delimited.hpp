// Splits CSV and TSV text into rows of cells.
//
// Many TSV files have no quoting, and a text that starts with a quotation mark would swallow the
// rows after it. So quotes count only where they do not run from one line that is a whole row into
// another.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reading/piece.hpp"

namespace dtk {

struct Dialect {
  static constexpr ptrdiff_t kNoColumn = -1, kAnyColumn = -2;

  char separator;
  // A line is a whole row if it has brackets in the column of trees, or tabs between this many
  // cells. Quoted text often holds commas, but seldom enough tabs to pass for a row.
  size_t width;
  ptrdiff_t tree_column;
};

// Blank rows are left out.
struct TableRows {
  struct Place {
    uint64_t line, lines_spanned;
    bool badly_quoted;  // then its cells are those of its first line, split at every separator
  };

  Cells cells;
  std::vector<Place> places;
  size_t bytes_read = 0;
};

// The whole rows at the start of `text`, or all of it if it is the `last`.
TableRows split_rows(std::string_view text, uint64_t first_line, bool last, const Dialect& dialect);

// The trees of a table, with its other cells, if every row is full and has nothing to report.
std::optional<Piece> read_plain_trees(const TableRows& rows, const Dialect& dialect,
                                      std::string_view source, Combine combine, bool unlabelled);

}  // namespace dtk
