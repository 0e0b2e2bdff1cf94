// The convolution method's hashed labels on the device. kerMIT's generator is serial, so the host
// draws them, and they are kept from call to call.
#pragma once

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "cpu/labels.hpp"
#include "cuda/runtime.hpp"
#include "plan/plan.hpp"

namespace dtk::cuda {

template <class T>
class LabelCache {
 public:
  LabelCache(const Settings& settings, size_t budget_bytes)
      : settings_(settings), vector_bytes_(settings.dim * sizeof(T)), budget_(budget_bytes) {}

  // Queues the copying of the plan's labels that are not there, through `staging`. When they do not
  // fit, it starts again with no others. It goes over the budget only if the plan alone does.
  // Returns where each of the plan's labels will be.
  std::vector<const T*> hold(const plan::Plan& plan, const Job& job, PinnedMemory& staging,
                             cudaStream_t stream) {
    std::vector<uint64_t> keys = missing(plan);
    if (const size_t needed = (rows_.size() + keys.size()) * vector_bytes_;
        needed > memory_.bytes()) {
      rows_.clear();
      keys = missing(plan);
      memory_.reserve(std::max(std::min(4 * needed, budget_), keys.size() * vector_bytes_), stream);
    }
    staging.reserve(keys.size() * vector_bytes_, stream);
    run_parallel(job, keys.size(), 16 * double(keys.size() * settings_.dim),
                 [&](WorkerContext& worker) {
                   for (size_t i; worker.next(i); worker.tick(16 * settings_.dim)) {
                     cpu::label_vector(settings_, keys[i], staging.as<T>(i * vector_bytes_));
                   }
                 });
    copy(memory_.as(rows_.size() * vector_bytes_), staging.as(), keys.size() * vector_bytes_,
         cudaMemcpyHostToDevice, stream);
    for (uint64_t key : keys) rows_.emplace(key, rows_.size());
    std::vector<const T*> places;
    for (uint64_t key : plan.label_keys)
      places.push_back(memory_.as<T>(rows_.at(key) * vector_bytes_));
    return places;
  }

 private:
  std::vector<uint64_t> missing(const plan::Plan& plan) const {
    std::unordered_set<uint64_t> seen;
    std::vector<uint64_t> keys;
    for (uint64_t key : plan.label_keys) {
      if (!rows_.count(key) && seen.insert(key).second) keys.push_back(key);
    }
    return keys;
  }

  const Settings& settings_;
  size_t vector_bytes_, budget_;
  DeviceMemory memory_;
  std::unordered_map<uint64_t, size_t> rows_;
};

}  // namespace dtk::cuda
