// Vectors that threads share, within a fixed budget of memory.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "cpu/slots.hpp"
#include "parallel.hpp"

namespace dtk::cpu {

// Names a vector by how it is computed. With 128 bits, two never meet by chance.
struct Key {
  uint64_t low = 0, high = 0;
  bool operator==(const Key& other) const { return low == other.low && high == other.high; }
};

class Cache {
 public:
  // `slot_bytes` is a multiple of kAlignment. Memory is touched only as slots come into use.
  Cache(size_t slot_bytes, size_t budget_bytes);
  ~Cache();

  // The vector named `key`: the cached one, or else the one that compute(slot) makes, which is
  // cached if `keep` says so and there is room. Callers cannot tell which, so neither can their
  // results.
  template <class Compute>
  Pin get(Key key, bool keep, Scratch& scratch, Compute compute) {
    Pin pin;
    if (keep && find_or_reserve(key, pin)) return pin;
    const bool reserved = bool(pin);
    if (!reserved) pin = scratch.take();
    compute(pin);
    if (reserved) publish(key, *pin);
    return pin;
  }

  // Whether the slot is in a cache, and has been found there often of late.
  static bool is_popular(const Slot& slot);

 private:
  struct Entry;
  struct Shard;
  struct alignas(kAlignment) FreshRun {
    std::atomic<size_t> next{0};
  };

  bool find_or_reserve(Key key, Pin& pin);
  void publish(Key key, Slot& slot);
  Entry* fresh_entry();
  Entry* evict(Shard& shard);
  Entry** link_to(Key key) const;

  size_t slot_bytes_, capacity_;
  size_t bucket_count_, shard_count_;  // powers of two, so each bucket belongs to one shard
  size_t run_length_;
  Pages pages_;  // the vectors, the entries and the buckets
  Entry* entries_ = nullptr;
  Entry** buckets_ = nullptr;
  std::unique_ptr<Shard[]> shards_;
  std::atomic<size_t> claimed_{0};
  std::array<FreshRun, 64> fresh_runs_;
};

// A slot, with the pin on it unless someone else holds that.
struct Held {
  const Slot* slot = nullptr;
  Pin pin;

  template <class T>
  const T* data() const {
    return static_cast<const T*>(slot->data);
  }
};

// One thread's hold on the cached vectors of the most frequent labels, for which threads would
// otherwise queue.
class FrequentLabels {
 public:
  // fetch() returns the label's vector from a Cache.
  template <class Fetch>
  Held get(uint32_t label, Fetch fetch) {
    auto& [owner, kept] = places_[label % places_.size()];
    if (kept && owner == label) return {&*kept, {}};
    Pin pin = fetch();
    const Slot* slot = &*pin;
    if (kept || !Cache::is_popular(*slot)) return {slot, std::move(pin)};
    owner = label;
    kept = std::move(pin);
    return {slot, {}};
  }

 private:
  std::array<std::pair<uint32_t, Pin>, 512> places_;
};

}  // namespace dtk::cpu
