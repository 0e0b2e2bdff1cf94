// Fragments for people: what a row holds, what a corpus holds, and their brackets.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sparse/columns.hpp"
#include "sparse/listing.hpp"

namespace dtk::sparse {

// One row's occurrences, as a list for each of their fields.
struct Occurrences {
  std::vector<uint64_t> hashes;
  std::vector<int32_t> columns;
  std::vector<double> values;  // what each adds to its column, with its sign
  std::vector<uint8_t> is_rest;
  // Occurrence holders[i] holds the node held[i]. A rest has one such pair, for its root.
  std::vector<uint32_t> holders, held;
  std::optional<double> out_of_range;  // log10 of the row's norm, if doubles cannot hold it
};

Occurrences describe(const Forest& forest, size_t r, const Rules& rules, size_t dim, bool normalize,
                     const Job& job);

// A forest's distinct fragments, in the order in which they first occur.
struct Census {
  std::vector<uint64_t> hashes;
  std::vector<int64_t> first_rows, row_counts;
};

Census take_census(const Forest& forest, const Rules& rules, const Job& job);

// How often each row holds each fragment that has a column, as the arrays of the CSR format.
struct Counts {
  std::vector<int32_t> counts, columns;
  std::vector<int64_t> starts{0};
};

Counts count_fragments(const Forest& forest, const Rules& rules, const FittedColumns& columns,
                       const Job& job);

// The brackets of the fragment with hashes[i], which occurs in rows[i]. Equal rows stand together.
std::vector<std::string> brackets(const Forest& forest, const Rules& rules, const int64_t* rows,
                                  const uint64_t* hashes, size_t count, const Job& job);

}  // namespace dtk::sparse
