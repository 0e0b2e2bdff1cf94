// Tells which vectors of the convolution method are worth a place in the cache.
//
// Most subtrees occur once. Caching those would push out the ones that recur, and cost a write to
// cold memory each. So a dry run of the recursion first counts how often each vector will be
// needed.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <vector>

#include "cpu/cache.hpp"
#include "hash.hpp"
#include "recursion.hpp"

namespace dtk::cpu {

// The ways in which a vector comes about, from one or two others or from a label's key.
enum class Derivation : uint64_t { kLabel = 1, kHead, kWord, kExtend, kClose, kUp };

inline Key derive(Derivation step, Key a, Key b = {}) {
  const uint64_t salt = uint64_t(step) * kGolden;
  const uint64_t low = mix(mix(a.low + salt) ^ b.low) + a.high;
  const uint64_t high = mix(mix(a.high - salt) + b.high) ^ mix(low);
  return {low, high};
}

inline Key derive(Derivation step, uint64_t label_key) {
  return derive(step, {label_key, label_key});
}

// Approximate counts that outlast a call. A new key overwrites an old one, so they age by
// themselves. Races between threads only make them more approximate, and no result depends on them.
class ReuseCounter {
 public:
  // Returns whether this is the first.
  bool add(Key key) {
    auto& cell = cells_[key.low % kCells];
    const bool first = (cell.load(std::memory_order_relaxed) & ~kAgain) != mark(key);
    cell.store(first ? mark(key) : mark(key) | kAgain, std::memory_order_relaxed);
    return first;
  }
  // True for a forgotten key too: it may well be a frequent one.
  bool recurs(Key key) const {
    return cells_[key.low % kCells].load(std::memory_order_relaxed) != mark(key);
  }

 private:
  static constexpr size_t kCells = 1 << 21;
  static constexpr uint16_t kAgain = 1;
  static uint16_t mark(Key key) { return uint16_t(key.high << 2 | 2); }

  struct Free {
    void operator()(void* cells) const { std::free(cells); }
  };
  // calloc leaves the pages untouched until they are used.
  std::unique_ptr<std::atomic<uint16_t>[], Free> cells_ = [] {
    void* cells = std::calloc(kCells, sizeof(std::atomic<uint16_t>));
    if (!cells) throw std::bad_alloc();
    return decltype(cells_)(static_cast<std::atomic<uint16_t>*>(cells));
  }();
};

// A binding that only counts. A right operand is needed only the first time that its product is
// met.
class DryRun {
 public:
  using Left = Key;
  using Right = Key;

  DryRun(ReuseCounter& reuse_counter, const std::vector<uint64_t>& label_keys)
      : reuse_counter_(reuse_counter), label_keys_(label_keys) {}

  Key head(Node node) { return derive(Derivation::kHead, label_keys_[node.label]); }
  Key word(Node node) { return derive(Derivation::kWord, label_keys_[node.label]); }
  Key extend(Key left, Key right) { return product(Derivation::kExtend, left, right); }
  Key close(Key left, Key right, Node) {
    return derive(Derivation::kUp, product(Derivation::kClose, left, right));
  }

 private:
  Key product(Derivation step, Key left, Key right) {
    const Key key = derive(step, left, right);
    if (reuse_counter_.add(key)) reuse_counter_.add(right);
    return key;
  }

  ReuseCounter& reuse_counter_;
  const std::vector<uint64_t>& label_keys_;
};

}  // namespace dtk::cpu
