// Finds the rows whose sparse vectors are too short under the partial tree kernel.
//
// A node's rest counts each occurrence of its large fragments by itself, but like children give one
// fragment many occurrences, whose weights should add up before they are squared. Counting those
// exactly takes quadratic time. A lower bound on the squared length takes linear time, as it pairs
// only nodes that are near each other. docs/maths.md has the details.
#pragma once

#include <vector>

#include "reliability.hpp"
#include "sparse/listing.hpp"

namespace dtk::sparse {

// In order. The amount is a vector's length over the least that it should be.
std::vector<UnreliableRow> short_rows(const Forest& forest, const Rules& rules, const Job& job);

}  // namespace dtk::sparse
