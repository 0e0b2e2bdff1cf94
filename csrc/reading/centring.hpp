// Centres on their words the dependency trees that were read from brackets. Such a tree has one of
// two shapes, and no tree has both:
//
//   (relation dependents... (tag form) dependents...)   is converted, and keeps its words' order
//   (form dependents... tag relation)                   is kept, but its words' order is unknown
//
// Above those there may be nodes that join sentences or roots.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "forest.hpp"

namespace dtk {

// Centres the rows from `first_row` on, unless they are centred already. A row that holds any other
// tree becomes empty, and is returned with the cause.
std::vector<std::pair<size_t, std::string>> centre_rows(Forest& forest, size_t first_row);

}  // namespace dtk
