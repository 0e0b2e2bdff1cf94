// Keeps scratch memory from call to call, since fresh pages would cost as much as the arithmetic.
#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "cpu/slots.hpp"
#include "parallel.hpp"

namespace dtk::cpu {

class ScratchPool {
 public:
  struct GiveBack {
    ScratchPool* pool;
    void operator()(Scratch* scratch) const { pool->take_back(std::unique_ptr<Scratch>(scratch)); }
  };
  using Loan = std::unique_ptr<Scratch, GiveBack>;

  static constexpr size_t kAlwaysKept = 32 << 20;

  // It keeps a few scratches for each core: kAlwaysKept bytes of each, and `spare_bytes` more for
  // all of them together.
  ScratchPool(size_t slot_bytes, size_t spare_bytes)
      : slot_bytes_(slot_bytes), spare_bytes_(spare_bytes) {}

  // The one that came back last, of those that hold no more than `most_bytes`.
  Loan borrow(size_t most_bytes = SIZE_MAX) {
    const std::lock_guard guard(lock_);
    const auto found = std::find_if(idle_.rbegin(), idle_.rend(), [&](const auto& scratch) {
      return scratch->bytes() <= most_bytes;
    });
    if (found == idle_.rend()) return {new Scratch(slot_bytes_), {this}};
    Loan loan(found->release(), {this});
    idle_.erase(std::next(found).base());
    spare_bytes_ += excess(*loan);
    return loan;
  }

 private:
  static size_t excess(const Scratch& scratch) {
    return std::max(scratch.bytes(), kAlwaysKept) - kAlwaysKept;
  }

  void take_back(std::unique_ptr<Scratch> scratch) {
    const std::lock_guard guard(lock_);
    if (excess(*scratch) > spare_bytes_ || idle_.size() == most_idle_) return;
    spare_bytes_ -= excess(*scratch);
    idle_.push_back(std::move(scratch));
  }

  size_t slot_bytes_, spare_bytes_;
  const size_t most_idle_ = 2 * std::thread::hardware_concurrency() + 4;
  ForkSafeMutex lock_;
  std::vector<std::unique_ptr<Scratch>> idle_;
};

}  // namespace dtk::cpu
