// Dependency parses with one word a line and a blank line after each sentence: CoNLL-U and its kin.
#pragma once

#include <string>
#include <string_view>

#include "reading/piece.hpp"

namespace dtk {

struct ConllSettings {
  std::string source;
  // The columns' names, as after "# global.columns =". PHEAD and PDEPREL stand in for a missing
  // HEAD and DEPREL, as XPOS does for UPOS. A last name "..." allows any number of further columns.
  std::string columns;
  bool recover;  // without it, the first fault is fatal
  bool centred;  // on the words
};

struct ConllResult {
  Piece piece;  // a row's cells are the names and values of its comments "# name = value"
  size_t bytes_read = 0;
  std::string columns;  // in force after those bytes
};

// Reads the whole sentences at the start of `text`, or all of it if it is the `last`.
ConllResult read_conll(std::string_view text, uint64_t first_line, bool last,
                       const ConllSettings& settings);

}  // namespace dtk
