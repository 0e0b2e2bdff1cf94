#include "sparse/tally.hpp"

#include <cmath>

namespace dtk::sparse {

inline size_t Tally::slot_of(uint64_t hash) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = hash & mask;
  while (slots_[slot] && fragments_[slots_[slot] - 1].hash != hash) slot = (slot + 1) & mask;
  return slot;
}

inline double Tally::counted(double times) const {
  if (repeats_ == Repeats::kOnce) return 1;
  return repeats_ == Repeats::kSum ? times : 1 + std::log(times);
}

void Tally::count(const Listing& listing) {
  constexpr int kAhead = 16;
  constexpr size_t kSparseUpTo = 1 << 12;  // slots, so that few occurrences meet another's
  size_t room = 64;
  while (room < (room < kSparseUpTo ? 8 : 2) * listing.size()) room *= 2;
  slots_.assign(room, 0);
  fragments_.clear();
  times_.assign(listing.size(), 1);
  weights_ = listing.weights();
  for (const Occurrence& occurrence : listing) {
    if (listing.end() - &occurrence > kAhead) {  // a document's slots do not fit in the cache
      __builtin_prefetch(&slots_[(&occurrence)[kAhead].hash & (room - 1)]);
    }
    uint32_t& slot = slots_[slot_of(occurrence.hash)];
    if (!slot) {
      fragments_.push_back(occurrence);
      slot = uint32_t(size());
      continue;
    }
    Occurrence& heaviest = fragments_[slot - 1];
    double& times = times_[slot - 1];
    if (occurrence.weight == heaviest.weight) {
      times += 1;
    } else if (const double share = ratio(weights_[occurrence.weight], weights_[heaviest.weight]);
               share > 1) {
      heaviest = occurrence;
      times = 1 + times / share;
    } else {
      times += share;
    }
  }
  if (repeats_ == Repeats::kOnce) return;
  for (size_t i = 0; i < size(); ++i) {
    if (times_[i] == 1) continue;
    weights_.push_back(weights_[fragments_[i].weight] * counted(times_[i]));
    fragments_[i].weight = uint32_t(weights_.size() - 1);
  }
}

double Tally::share_left(uint64_t hash) const {
  const double times = times_[slots_[slot_of(hash)] - 1];
  return counted(times) / times;
}

}  // namespace dtk::sparse
