// Memory for plans. A large plan takes longer to get fresh pages than to make, so one block of
// memory serves plan after plan.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>
#include <vector>

namespace dtk::plan {

class Arena {
 public:
  explicit Arena(size_t bytes) : block_(new char[bytes]), bytes_(bytes) {}

  // Null if there is no room.
  void* take(size_t bytes) {
    constexpr size_t kAlignment = alignof(std::max_align_t);
    bytes = (bytes + kAlignment - 1) / kAlignment * kAlignment;
    if (bytes > bytes_ - used_) return nullptr;
    return block_.get() + std::exchange(used_, used_ + bytes);
  }
  // What was taken must be out of use.
  void reset() { used_ = 0; }

 private:
  std::unique_ptr<char[]> block_;
  size_t bytes_, used_ = 0;
};

// The arenas that no plan lies in. Only their pages that have been used take memory.
class SpareArenas {
 public:
  std::unique_ptr<Arena> take() {
    if (spare_.empty()) return std::make_unique<Arena>(kBytes);
    std::unique_ptr<Arena> arena = std::move(spare_.back());
    spare_.pop_back();
    return arena;
  }
  void give_back(std::unique_ptr<Arena> arena) {
    arena->reset();
    if (spare_.size() < kMost) spare_.push_back(std::move(arena));
  }

 private:
  static constexpr size_t kBytes = 16 << 20, kMost = 18;

  std::vector<std::unique_ptr<Arena>> spare_;
};

// A growing array of plain data. It lies in the arena if there is one with room, or else on the
// heap. Unlike std::vector, it leaves new elements unset.
template <class T>
class List {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  explicit List(Arena* arena, size_t expected = 0) : arena_(arena) { reserve(expected); }
  List(Arena* arena, size_t size, T value) : List(arena, size) {
    std::fill_n(extend(size), size, value);
  }
  List(List&& other) noexcept
      : arena_(other.arena_),
        begin_(std::exchange(other.begin_, nullptr)),
        end_(std::exchange(other.end_, nullptr)),
        limit_(std::exchange(other.limit_, nullptr)),
        is_on_heap_(other.is_on_heap_) {}
  ~List() {
    if (is_on_heap_) std::free(begin_);
  }

  size_t size() const { return size_t(end_ - begin_); }
  bool empty() const { return end_ == begin_; }
  T* begin() { return begin_; }
  T* end() { return end_; }
  const T* begin() const { return begin_; }
  const T* end() const { return end_; }
  T& operator[](size_t i) { return begin_[checked(i)]; }
  const T& operator[](size_t i) const { return begin_[checked(i)]; }
  T& back() { return (*this)[size() - 1]; }

  void reserve(size_t capacity) {
    if (capacity > size_t(limit_ - begin_)) move_to(capacity);
  }
  // Adds that many elements, and returns the first.
  T* extend(size_t count) {
    if (count > size_t(limit_ - end_)) move_to(std::max(2 * size(), size() + count));
    return std::exchange(end_, end_ + count);
  }
  void push_back(T value) { *extend(1) = value; }
  // Drops that many from the end.
  void drop(size_t count) { end_ -= count; }

 private:
  // A sanitizer sees no bounds within an arena.
  size_t checked(size_t i) const {
#ifdef _GLIBCXX_ASSERTIONS
    if (i >= size()) std::abort();
#endif
    return i;
  }

  [[gnu::noinline]] void move_to(size_t capacity) {
    const size_t count = size();
    void* data = arena_ ? arena_->take(capacity * sizeof(T)) : nullptr;
    const bool needs_heap = !data;
    if (needs_heap && !(data = std::malloc(capacity * sizeof(T)))) throw std::bad_alloc();
    if (count > 0) std::memcpy(data, begin_, count * sizeof(T));
    if (std::exchange(is_on_heap_, needs_heap)) std::free(begin_);
    begin_ = static_cast<T*>(data);
    end_ = begin_ + count;
    limit_ = begin_ + capacity;
  }

  Arena* arena_;
  T *begin_ = nullptr, *end_ = nullptr, *limit_ = nullptr;
  bool is_on_heap_ = false;
};

}  // namespace dtk::plan
