// Keeps scratch memory from call to call, since fresh pages would cost as much as the arithmetic.
#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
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

  // It keeps kAlwaysKept bytes of each scratch, and `spare_bytes` more for all of them together.
  ScratchPool(size_t slot_bytes, size_t spare_bytes)
      : slot_bytes_(slot_bytes), spare_bytes_(spare_bytes) {}

  Loan borrow() {
    const std::lock_guard guard(lock_);
    if (idle_.empty()) return {new Scratch(slot_bytes_), {this}};
    Loan loan(idle_.back().release(), {this});
    idle_.pop_back();
    spare_bytes_ += excess(*loan);
    return loan;
  }

 private:
  static constexpr size_t kAlwaysKept = 32 << 20;

  static size_t excess(const Scratch& scratch) {
    return std::max(scratch.bytes(), kAlwaysKept) - kAlwaysKept;
  }

  void take_back(std::unique_ptr<Scratch> scratch) {
    const std::lock_guard guard(lock_);
    if (excess(*scratch) > spare_bytes_) return;
    spare_bytes_ -= excess(*scratch);
    idle_.push_back(std::move(scratch));
  }

  size_t slot_bytes_, spare_bytes_;
  ForkSafeMutex lock_;
  std::vector<std::unique_ptr<Scratch>> idle_;
};

}  // namespace dtk::cpu
