// Vectors that threads share, within a fixed budget of memory.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <unordered_map>
#include <utility>

#include "cpu/memory.hpp"
#include "cpu/scaling.hpp"
#include "parallel.hpp"

namespace dtk::cpu {

// Names a vector by how it is computed. With 128 bits, two never meet by chance.
struct Key {
  uint64_t low = 0, high = 0;
  bool operator==(const Key& other) const { return low == other.low && high == other.high; }
};

// The room for one vector. While it is pinned, no one else writes to it.
struct Slot {
  void* data = nullptr;
  Magnitude magnitude;
  // A Scratch's own: its list of free slots, and this one's place in it.
  Slot **free_list = nullptr, *next_free = nullptr;
  // A Cache's own. All but the count of pins are under its lock.
  std::atomic<uint32_t> pins{0};
  Key key;
  bool listed = false;
  uint8_t credit = 0;

  bool is_shared() const { return !free_list; }
};

class Pin {
 public:
  Pin() = default;
  explicit Pin(Slot& slot) : slot_(&slot) {
    if (slot.is_shared()) slot.pins.fetch_add(1, std::memory_order_relaxed);
  }

  explicit operator bool() const { return bool(slot_); }
  Slot& operator*() const { return *slot_; }
  Slot* operator->() const { return slot_.get(); }
  template <class T>
  T* data() const {
    return static_cast<T*>(slot_->data);
  }

 private:
  struct Release {
    void operator()(Slot* slot) const {
      if (slot->is_shared()) {
        slot->pins.fetch_sub(1, std::memory_order_release);
      } else {
        slot->next_free = std::exchange(*slot->free_list, slot);
      }
    }
  };
  std::unique_ptr<Slot, Release> slot_;
};

// One thread's own slots, as many as it needs at once.
class Scratch {
 public:
  explicit Scratch(size_t slot_bytes) : slot_bytes_(slot_bytes) {}
  Scratch(const Scratch&) = delete;

  // The slot that was freed last, which is the likeliest to be in the processor's cache.
  Pin take();
  size_t bytes() const { return slots_.size() * slot_bytes_; }

 private:
  size_t slot_bytes_;
  std::deque<Buffer<char>> buffers_;
  std::deque<Slot> slots_;
  Slot* free_ = nullptr;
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

 private:
  struct Hash {
    size_t operator()(const Key& key) const noexcept { return key.high; }
  };

  bool find_or_reserve(Key key, Pin& pin);
  Slot* free_slot();
  void publish(Key key, Slot& slot);

  size_t slot_bytes_, capacity_;
  char* arena_ = nullptr;
  ForkSafeMutex lock_;
  std::deque<Slot> slots_;
  std::unordered_map<Key, Slot*, Hash> index_;
  size_t hand_ = 0;
};

}  // namespace dtk::cpu
