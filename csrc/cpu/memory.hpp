#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <new>

namespace dtk::cpu {

// FFTW runs a plan on new arrays only if they are aligned as those that it was made for.
constexpr size_t kAlignment = 64;

// `count` rounded up to whole cache lines.
template <class T>
constexpr size_t padded(size_t count) {
  constexpr size_t kLine = kAlignment / sizeof(T);
  return (count + kLine - 1) / kLine * kLine;
}

constexpr size_t kHugePage = 2 << 20;

// Zeros straight from the system, which cost nothing until they are touched.
class Pages {
 public:
  explicit Pages(size_t bytes)
      : bytes_(bytes),
        data_(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
    if (data_ == MAP_FAILED) throw std::bad_alloc();
  }
  Pages(const Pages&) = delete;
  ~Pages() { munmap(data_, bytes_); }

  char* get() const { return static_cast<char*>(data_); }

  // Huge pages save most page faults and misses of the TLB, but are touched megabytes at a time.
  void prefer_huge([[maybe_unused]] size_t from, [[maybe_unused]] size_t to) const {
#ifdef MADV_HUGEPAGE
    if (from < to) madvise(get() + from, to - from, MADV_HUGEPAGE);
#endif
  }

 private:
  size_t bytes_;
  void* data_;
};

// An aligned array that starts as zeros.
template <class T>
class Buffer {
 public:
  explicit Buffer(size_t count)
      : data_(static_cast<T*>(::operator new(count * sizeof(T), std::align_val_t(kAlignment)))) {
    std::fill_n(get(), count, T());
  }
  T* get() const { return data_.get(); }

 private:
  struct Free {
    void operator()(T* data) const { ::operator delete(data, std::align_val_t(kAlignment)); }
  };
  std::unique_ptr<T, Free> data_;
};

}  // namespace dtk::cpu
