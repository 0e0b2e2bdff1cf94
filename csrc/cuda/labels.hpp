// The convolution method's hashed labels on the device. kerMIT's generator is serial, so the host
// draws them, and they are kept from call to call.
#pragma once

#include <algorithm>
#include <vector>

#include "cpu/labels.hpp"
#include "cuda/crew.hpp"
#include "cuda/runtime.hpp"
#include "flat_map.hpp"
#include "plan/arena.hpp"

namespace dtk::cuda {

template <class T>
class LabelCache {
 public:
  LabelCache(const Settings& settings, size_t budget_bytes)
      : settings_(settings), vector_bytes_(settings.dim * sizeof(T)), budget_(budget_bytes) {}

  // A call may bring this many labels. Growing forgets them all, so it had better happen once.
  void expect(size_t labels) { expected_ = labels; }

  // Queues the copying of those labels that are not there, through `staging`. When they do not fit,
  // it starts again with no others. It goes over the budget only if these alone do. Appends where
  // each will be to `places`.
  void hold(const plan::List<uint64_t>& keys, Crew& crew, PinnedMemory& staging,
            cudaStream_t stream, std::vector<const T*>& places) {
    Assigned assigned = assign_rows(keys);
    if (const size_t needed = count_ * vector_bytes_; needed > memory_.bytes()) {
      rows_ = FlatMap<uint32_t>(keys.size());
      count_ = 0;
      assigned = assign_rows(keys);
      const size_t ample = std::max(4 * needed, expected_ * vector_bytes_);
      memory_.reserve(std::max(std::min(ample, budget_), count_ * vector_bytes_), stream);
    }
    const std::vector<uint64_t>& missing = assigned.missing;
    staging.reserve(missing.size() * vector_bytes_, stream);
    crew.for_each(missing.size(), 16 * settings_.dim, [&](size_t i) {
      cpu::label_vector(settings_, missing[i], staging.as<T>(i * vector_bytes_));
    });
    copy(memory_.as((count_ - missing.size()) * vector_bytes_), staging.as(),
         missing.size() * vector_bytes_, cudaMemcpyHostToDevice, stream);
    for (uint32_t row : assigned.rows) places.push_back(memory_.as<T>(row * vector_bytes_));
  }

 private:
  struct Assigned {
    std::vector<uint32_t> rows;     // one a key
    std::vector<uint64_t> missing;  // the keys that got the last rows just now
  };

  Assigned assign_rows(const plan::List<uint64_t>& keys) {
    Assigned assigned;
    assigned.rows.reserve(keys.size());
    for (uint64_t key : keys) {
      assigned.rows.push_back(rows_.get(key, [&] {
        assigned.missing.push_back(key);
        return count_++;
      }));
    }
    return assigned;
  }

  const Settings& settings_;
  size_t vector_bytes_, budget_, expected_ = 0;
  DeviceMemory memory_;
  FlatMap<uint32_t> rows_;
  uint32_t count_ = 0;
};

}  // namespace dtk::cuda
