#include "cpu/cache.hpp"

#include <algorithm>

#include "hash.hpp"

namespace dtk::cpu {
namespace {

constexpr uint8_t kMaxCredit = 7;
constexpr size_t kMostShards = 64, kLeastEntriesAShard = 128;

size_t power_of_two_up_to(size_t limit) {
  size_t power = 1;
  while (2 * power <= limit) power *= 2;
  return power;
}

}  // namespace

// It is written under the lock of its key's shard.
struct Cache::Entry : Slot {
  std::atomic<uint8_t> credit{0};
  bool listed = false;
  Key key;
  Entry* next_in_bucket = nullptr;
  Entry* next_in_shard = nullptr;  // a ring
};

// The keys are split among shards, each with a lock and a clock, so that threads seldom meet.
struct alignas(kAlignment) Cache::Shard {
  ForkSafeMutex lock;
  Entry* hand = nullptr;
  uint64_t evictions = 0;
};

Cache::Cache(size_t slot_bytes, size_t budget_bytes)
    : slot_bytes_(slot_bytes),
      capacity_(budget_bytes / (slot_bytes + sizeof(Entry) + 2 * sizeof(Entry*))),
      bucket_count_(power_of_two_up_to(2 * capacity_)),
      shard_count_(power_of_two_up_to(std::min(kMostShards, capacity_ / kLeastEntriesAShard))),
      run_length_(std::max<size_t>(1, std::min(kHugePage / slot_bytes, capacity_ / kMostShards))),
      pages_(capacity_ * (slot_bytes + sizeof(Entry)) + bucket_count_ * sizeof(Entry*)),
      shards_(new Shard[shard_count_]) {
  const size_t vector_bytes = capacity_ * slot_bytes;
  entries_ = reinterpret_cast<Entry*>(pages_.get() + vector_bytes);
  buckets_ = reinterpret_cast<Entry**>(entries_ + capacity_);
  pages_.prefer_huge(kHugePage, vector_bytes);  // an encoder of a few trees stays small
}

Cache::~Cache() = default;

bool Cache::is_popular(const Slot& slot) {
  return slot.is_shared() &&
         static_cast<const Entry&>(slot).credit.load(std::memory_order_relaxed) == kMaxCredit;
}

// The pointer to the key's entry, or else the null one at the end of its bucket.
Cache::Entry** Cache::link_to(Key key) const {
  Entry** link = &buckets_[key.high & (bucket_count_ - 1)];
  while (*link && !((*link)->key == key)) link = &(*link)->next_in_bucket;
  return link;
}

bool Cache::find_or_reserve(Key key, Pin& pin) {
  Shard& shard = shards_[key.high & (shard_count_ - 1)];
  const std::lock_guard guard(shard.lock);
  if (Entry* found = *link_to(key)) {
    const uint8_t credit = found->credit.load(std::memory_order_relaxed);
    if (credit < kMaxCredit) found->credit.store(credit + 1, std::memory_order_relaxed);
    pin = Pin(*found);
    return true;
  }
  if (Entry* fresh = fresh_entry()) {
    if (!shard.hand) shard.hand = fresh;
    fresh->next_in_shard = fresh;
    std::swap(fresh->next_in_shard, shard.hand->next_in_shard);
    shard.hand = fresh;
    pin = Pin(*fresh);
  } else if (Entry* evicted = evict(shard)) {
    pin = Pin(*evicted);
  }
  return false;
}

// Each thread takes unused memory from a run of its own, since threads that write to the same fresh
// huge page all wait for it to be cleared.
Cache::Entry* Cache::fresh_entry() {
  std::atomic<size_t>& next = fresh_runs_[thread_number() % fresh_runs_.size()].next;
  size_t number = next.load();
  while (number % run_length_ != 0 && !next.compare_exchange_weak(number, number + 1)) {
  }
  if (number % run_length_ == 0) {
    if (claimed_ >= capacity_) return nullptr;
    number = claimed_.fetch_add(run_length_);
    next = number + 1;
  }
  if (number >= capacity_) return nullptr;
  Entry* entry = new (entries_ + number) Entry;
  entry->data = pages_.get() + number * slot_bytes_;
  return entry;
}

// A clock: each hit earns an entry one more pass of the hand. The hand first skips a few entries at
// random. Otherwise, in repeated passes over a little more than the cache holds, every rare vector
// would be evicted just before its next use.
Cache::Entry* Cache::evict(Shard& shard) {
  for (size_t skips = mix(++shard.evictions) % 8; shard.hand && skips > 0; --skips) {
    shard.hand = shard.hand->next_in_shard;
  }
  for (size_t tries = 256; shard.hand && tries > 0; --tries) {
    Entry& entry = *(shard.hand = shard.hand->next_in_shard);
    if (entry.pins.load(std::memory_order_acquire) > 0) continue;
    if (const uint8_t credit = entry.credit.load(std::memory_order_relaxed)) {
      entry.credit.store(credit - 1, std::memory_order_relaxed);
      continue;
    }
    if (std::exchange(entry.listed, false)) *link_to(entry.key) = entry.next_in_bucket;
    return &entry;
  }
  return nullptr;
}

void Cache::publish(Key key, Slot& slot) {
  const std::lock_guard guard(shards_[key.high & (shard_count_ - 1)].lock);
  Entry** link = link_to(key);
  if (*link) return;  // another thread was faster
  Entry& entry = static_cast<Entry&>(slot);
  entry.key = key;
  entry.listed = true;
  entry.next_in_bucket = nullptr;
  *link = &entry;
}

}  // namespace dtk::cpu
