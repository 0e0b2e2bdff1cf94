// The room for vectors, and a thread's own supply of it.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <utility>

#include "cpu/memory.hpp"
#include "cpu/scaling.hpp"

namespace dtk::cpu {

// The room for one vector. While it is pinned, no one else writes to it.
struct Slot {
  void* data = nullptr;
  Magnitude magnitude;
  // A Scratch's own: its list of free slots, and this one's place in it.
  Slot **free_list = nullptr, *next_free = nullptr;
  std::atomic<uint32_t> pins{0};  // counted only in a Cache

  bool is_shared() const { return !free_list; }
  // To the Scratch that it came from.
  void give_back() { next_free = std::exchange(*free_list, this); }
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
        slot->give_back();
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
  Pin take() { return Pin(*borrow()); }
  // The same with no pin, so the caller gives it back.
  Slot* borrow() { return free_ ? std::exchange(free_, free_->next_free) : new_slot(); }
  size_t bytes() const { return slots_.size() * slot_bytes_; }

 private:
  static constexpr size_t kLargeBytes = 16 << 20;

  __attribute__((noinline)) Slot* new_slot() {
    void* data = allocate();
    slots_.emplace_back().data = data;
    slots_.back().free_list = &free_;
    return &slots_.back();
  }

  // A few slots come from the heap. Many, as a recording needs, come on huge pages.
  void* allocate() {
    if (bytes() < kHugePage) return buffers_.emplace_back(slot_bytes_).get();
    if (slots_left_ == 0) {
      slots_left_ = kLargeBytes / slot_bytes_ + 1;
      pages_.emplace_back(slots_left_ * slot_bytes_).prefer_huge(0, slots_left_ * slot_bytes_);
    }
    return pages_.back().get() + --slots_left_ * slot_bytes_;
  }

  size_t slot_bytes_, slots_left_ = 0;
  std::deque<Buffer<char>> buffers_;
  std::deque<Pages> pages_;
  std::deque<Slot> slots_;
  Slot* free_ = nullptr;
};

}  // namespace dtk::cpu
