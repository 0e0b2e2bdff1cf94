#include "sparse/listing.hpp"

#include <algorithm>
#include <new>
#include <stdexcept>

#include "sparse/partial_trees.hpp"
#include "sparse/whole_productions.hpp"

namespace dtk::sparse {

std::unique_ptr<Listing> Listing::of(const Rules& rules) {
  if (rules.largest_size > kMaxSize || rules.cap == 0 || rules.cap > UINT16_MAX ||
      rules.stop_size > 1 || rules.word_size > 1) {
    throw std::invalid_argument("the rules of listing are out of range");
  }
  if (rules.weights.is_partial()) return std::make_unique<SubsequenceListing>(rules);
  return std::make_unique<ProductionListing>(rules);
}

void Listing::grow(size_t most) {
  if (count_ + most >= kJoined) throw std::bad_alloc();
  occurrences_.resize(count_ + 2 * most);
  joins_.resize(occurrences_.size());
}

std::vector<uint32_t> Listing::parts(const Occurrence& occurrence) const {
  std::vector<uint32_t> parts{occurrence.recipe};
  for (size_t i = 0; i < parts.size(); ++i) {
    while (parts[i] >= kJoined) {
      const Join join = joins_[parts[i] - kJoined];
      parts[i] = join.upper;
      parts.push_back(join.lower);
    }
  }
  std::sort(parts.begin(), parts.end());
  return parts;
}

}  // namespace dtk::sparse
