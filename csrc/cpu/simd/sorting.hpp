// A bitonic sorting network on registers of keys.
//
// Two sorted runs are merged by comparing each key with its mirror image, and then keys that are a
// half, a quarter and so on of a run apart. Each comparison puts the smaller key first. So the
// registers that a power of two lacks can count as infinite, and their comparisons are left out.
#pragma once

#include "cpu/simd/vector.hpp"

namespace dtk::cpu {
namespace {

using Keys = Vec<uint32_t>;
constexpr size_t kKeys = kLanes<Keys>;

template <size_t kFlipped>
struct Partners {
  static constexpr size_t source(size_t i) { return i ^ kFlipped; }
};

// The first register's lane where a lane comes before its partner, and else the second's.
template <size_t kFlipped>
struct InOrder {
  static constexpr size_t source(size_t i) { return i < (i ^ kFlipped) ? i : i + kKeys; }
};

inline Keys smaller_keys(Keys a, Keys b) { return a < b ? a : b; }
inline Keys larger_keys(Keys a, Keys b) { return a < b ? b : a; }

// Compares each lane i with lane i ^ kFlipped.
template <size_t kFlipped>
Keys compare_lanes(Keys keys) {
  const Keys partners = pick<Partners<kFlipped>>(keys, keys);
  return pick<InOrder<kFlipped>>(smaller_keys(keys, partners), larger_keys(keys, partners));
}

// The end of a merge: compares lanes that are kApart, half of that, and so on.
template <size_t kApart>
Keys settle_lanes(Keys keys) {
  if constexpr (kApart == 0) {
    return keys;
  } else {
    return settle_lanes<kApart / 2>(compare_lanes<kApart>(keys));
  }
}

// Sorts each run of kRun lanes.
template <size_t kRun>
Keys sort_lanes(Keys keys) {
  if constexpr (kRun == 1) {
    return keys;
  } else {
    return settle_lanes<kRun / 4>(compare_lanes<kRun - 1>(sort_lanes<kRun / 2>(keys)));
  }
}

// Compares each register r that has the bit `apart` set with register r ^ flipped. If kMirrored,
// their lanes meet in opposite orders.
template <bool kMirrored>
void compare_registers(uint32_t* keys, size_t registers, size_t apart, size_t flipped) {
  const auto turned = [](Keys v) { return kMirrored ? pick<Partners<kKeys - 1>>(v, v) : v; };
  for (size_t r = apart; r < registers; r = (r + 1) | apart) {
    uint32_t *const first = keys + (r ^ flipped) * kKeys, *const second = keys + r * kKeys;
    const Keys a = load<Keys>(first), b = turned(load<Keys>(second));
    store(first, smaller_keys(a, b));
    store(second, turned(larger_keys(a, b)));
  }
}

__attribute__((flatten)) inline void sort_keys(uint32_t* keys, size_t count) {
  const size_t registers = (count + kKeys - 1) / kKeys;
  store(keys + count, ~Keys{});
  uint32_t* const end = keys + registers * kKeys;
  for (uint32_t* at = keys; at < end; at += kKeys) store(at, sort_lanes<kKeys>(load<Keys>(at)));
  for (size_t run = 1; run < registers; run *= 2) {
    compare_registers<true>(keys, registers, run, 2 * run - 1);
    for (size_t apart = run / 2; apart > 0; apart /= 2) {
      compare_registers<false>(keys, registers, apart, apart);
    }
    for (uint32_t* at = keys; at < end; at += kKeys) {
      store(at, settle_lanes<kKeys / 2>(load<Keys>(at)));
    }
  }
}

}  // namespace
}  // namespace dtk::cpu
