// Reads many small files of brackets into one forest, if none has anything to report.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reading/bracket_file.hpp"
#include "reading/scan.hpp"

namespace dtk {

struct SmallFiles {
  Piece piece;
  std::vector<size_t> rows;  // of each file
  bool has_asides = false;
  std::string text;  // the files' bytes, one file after another, if they are kept
  Scan scan;         // of those bytes, which the caller must still check to be plain UTF-8

  // Returns false, after which nothing here is of use, unless the file holds sound trees that
  // need no warning.
  bool add(std::string_view file, const std::string& source, bool unlabelled);
};

std::optional<SmallFiles> read_small_files(const std::vector<std::string>& paths,
                                           const std::vector<size_t>& sizes,
                                           const std::vector<std::string>& sources, bool unlabelled,
                                           bool keeps_text);

}  // namespace dtk
