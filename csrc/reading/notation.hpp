// Other notations that the grammar of brackets accepts, and takes for words.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "brackets.hpp"

namespace dtk {

// A number as parsers write it beside a tree: -21.5, [0.3], 1e-9, -Infinity or score=4.
bool is_score(std::string_view token);

// Why the forest's last row, which was read from `text`, is probably not what its writer meant.
// Lines count from 1. The cause quotes nothing, so that it is the same for every such row.
std::optional<Fault> foreign_notation(const Forest& forest, std::string_view text, bool unlabelled);

// Finds CoreNLP's stand-ins for failed parses: the tagged words under one X. A word with no tag has
// XX. With real tags, it stands out only in a file, below a tree under ROOT such as CoreNLP writes.
class FlatParses {
 public:
  explicit FlatParses(bool is_file) : is_file_(is_file) {}

  // Takes one input's forests in order, and gives the rows.
  std::vector<size_t> find(const Forest& forest, size_t first_row = 0);

 private:
  bool is_file_, follows_root_ = false;
};

}  // namespace dtk
