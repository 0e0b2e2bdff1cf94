#include "plan/plan.hpp"

#include <algorithm>
#include <utility>

namespace dtk::plan {

Plan::Plan(size_t expected_ops, Arena* arena)
    : arena(arena),
      label_keys(arena, expected_ops / 4),
      terms(arena, 2 * expected_ops),
      ops(arena, expected_ops),
      marks(arena),
      derivatives(arena),
      order(arena),
      launches(arena),
      groups_(arena, expected_ops + 1),
      timings_(arena, 2 * expected_ops) {
  groups_.push_back(0);
}

void Plan::schedule() {
  order_into_launches();
  assign_slots();
}

// A counting sort by wave and kind.
void Plan::order_into_launches() {
  const uint32_t count = uint32_t(ops.size());
  List<uint32_t> places(arena, (last_wave_ + 1) * kGroupsInAWave, 0);
  for (uint32_t id = 0; id < count; ++id) ++places[groups_[id + 1]];
  uint32_t first = 0;
  for (size_t group = 0; group < places.size(); ++group) {
    const uint32_t size = std::exchange(places[group], first);
    if (size > 0) launches.push_back({Kind(group % kGroupsInAWave), first, size});
    first += size;
  }
  order.extend(count);
  for (uint32_t id = 0; id < count; ++id) order[places[groups_[id + 1]]++] = id;
}

// The last wave that reads each value, by its entry. It is 0 if none does.
List<uint32_t> Plan::last_reads() const {
  List<uint32_t> last(arena, groups_.size(), 0);
  uint32_t wave = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    wave = timings_[i].last_read == kNone ? wave : timings_[i].last_read;
    uint32_t& of_value = last[entry_of(terms[i])];
    of_value = std::max(of_value, wave);
  }
  return last;
}

void Plan::assign_slots() {
  const List<uint32_t> last_read = last_reads();
  // For each wave, a linked list of the slots that are free after it.
  List<uint32_t> first_freed(arena, last_wave_ + 1, kNone), next_freed(arena);
  next_freed.extend(ops.size());
  List<uint32_t> free(arena, ops.size());
  uint32_t wave = 0;
  for (const Launch launch : launches) {
    const uint32_t *const first = &order[launch.first], *const end = first + launch.count;
    for (; wave < ops[*first].wave; ++wave) {
      for (uint32_t slot = first_freed[wave]; slot != kNone; slot = next_freed[slot]) {
        free.push_back(slot);
      }
    }
    if (launch.kind == Kind::kAddTo) continue;
    if (launch.kind >= Kind::kDot) {
      uint32_t& slots = launch.kind == Kind::kDot ? dot_slots : output_slots;
      for (const uint32_t* id = first; id < end; ++id) ops[*id].slot = slots++;
      continue;
    }
    while (free.size() < launch.count) free.push_back(vector_slots++);
    const uint32_t* slot = free.end() - launch.count;
    for (const uint32_t* id = first; id < end; ++id, ++slot) {
      ops[*id].slot = *slot;
      next_freed[*slot] = std::exchange(first_freed[std::max(wave, last_read[*id + 1])], *slot);
    }
    free.drop(launch.count);
  }
}

}  // namespace dtk::plan
