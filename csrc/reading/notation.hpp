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

// The rows that are CoreNLP's stand-in for a failed parse: the tagged words under one X. A word
// with no tag has XX. With other tags, such a row stands out only `among_roots`, the trees under
// ROOT that CoreNLP writes for the other sentences.
std::vector<size_t> flat_parses(const Forest& forest, bool among_roots);
bool has_roots(const Forest& forest);

}  // namespace dtk
