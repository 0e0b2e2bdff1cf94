// What a reader makes of some text.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "brackets.hpp"

namespace dtk {

// Rows of text cells, in one string.
struct Cells {
  std::string text;
  std::vector<size_t> cell_starts{0}, row_starts{0};

  size_t rows() const { return row_starts.size() - 1; }
  size_t width(size_t row) const { return row_starts[row + 1] - row_starts[row]; }
  std::string_view cell(size_t row, size_t column) const {
    const size_t* start = &cell_starts[row_starts[row] + column];
    return {text.data() + start[0], start[1] - start[0]};
  }

  void add(std::string_view cell) {
    text.append(cell);
    cell_starts.push_back(text.size());
  }
  void close_row() { row_starts.push_back(cell_starts.size() - 1); }
  // Keeps the first `count` rows and no cell beyond them.
  void truncate(size_t count) {
    row_starts.resize(count + 1);
    cell_starts.resize(row_starts.back() + 1);
    text.resize(cell_starts.back());
  }
};

struct Piece {
  struct BadRow {
    size_t row;  // in this forest, where it is empty
    Fault fault;
  };

  Forest forest;
  Cells cells;  // what else the rows held, if the format has that
  std::vector<BadRow> bad_rows;
  std::vector<Fault> doubts;   // worth a warning: the first of each cause
  std::optional<Fault> fatal;  // nothing after this can be read

  // Makes room for the nodes that so many bytes of brackets have as a rule.
  void reserve_for_brackets(size_t bytes) {
    forest.labels.reserve(bytes / 5);
    forest.sizes.reserve(bytes / 5);
  }
  void doubt(Fault fault) {
    const auto same = [&](const Fault& other) { return other.cause == fault.cause; };
    if (std::none_of(doubts.begin(), doubts.end(), same)) doubts.push_back(std::move(fault));
  }
  // For a piece with no faults.
  void move_down(uint64_t lines) {
    for (Origin& origin : forest.origins) origin.line += lines;
    for (Fault& doubt : doubts) doubt.line += lines;
  }
  void add_bad_row(Fault fault, uint64_t line) {
    bad_rows.push_back({forest.rows(), std::move(fault)});
    forest.close_row({0, line});
  }
};

}  // namespace dtk
