// Tells which vectors of the convolution method are worth a place in the cache.
//
// Most subtrees occur once. Caching those would push out the ones that recur, and cost a write to
// cold memory each. So a dry run of the recursion first counts how often each vector will be
// needed.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <vector>

#include "cpu/cache.hpp"
#include "hash.hpp"
#include "recursion.hpp"

namespace dtk::cpu {

// The ways in which a vector comes about, from one or two others or from a label's key.
enum class Derivation : uint64_t { kLabel = 1, kHead, kWord, kExtend, kClose, kCloseRoot, kUp };

inline Key derive(Derivation step, Key a, Key b = {}) {
  const uint64_t salt = uint64_t(step) * kGolden;
  const uint64_t low = mix(mix(a.low + salt) ^ b.low) + a.high;
  const uint64_t high = mix(mix(a.high - salt) + b.high) ^ mix(low);
  return {low, high};
}

inline Derivation closing(Node node) {
  return node.is_root ? Derivation::kCloseRoot : Derivation::kClose;
}

inline Key derive(Derivation step, uint64_t label_key) {
  return derive(step, {label_key, label_key});
}

// A product by its key, with that of its right operand if that is a word.
struct ProductKey {
  Key product;
  std::optional<Key> word;
};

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
  void prefetch(const ProductKey& key) const {
    __builtin_prefetch(&cells_[key.product.low % kCells]);
    if (key.word) __builtin_prefetch(&cells_[key.word->low % kCells]);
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

// A binding that computes nothing, and calls visit(ProductKey) for each product.
template <class Visit>
class DryRun {
 public:
  using Left = Key;
  struct Right {
    Key key;
    bool is_word;
  };

  DryRun(const std::vector<uint64_t>& label_keys, Visit visit)
      : label_keys_(label_keys), visit_(visit) {}

  Key head(Node node) { return derive(Derivation::kHead, label_keys_[node.label]); }
  Right word(Node node) { return {derive(Derivation::kWord, label_keys_[node.label]), true}; }
  Key extend(Key left, Right right) { return product(Derivation::kExtend, left, right); }
  Right close(Key left, Right right, Node node) {
    return {product(closing(node), left, right), false};
  }

 private:
  Key product(Derivation step, Key left, Right right) {
    const Key key = derive(step, left, right.key);
    visit_(ProductKey{key, right.is_word ? std::optional(right.key) : std::nullopt});
    return key;
  }

  const std::vector<uint64_t>& label_keys_;
  Visit visit_;
};

// Counts the products of the rows that the worker is given, which are numbered from `first`.
inline void count_products(const Forest& forest, size_t first,
                           const std::vector<uint64_t>& label_keys, WorkerContext& worker,
                           ReuseCounter& counter) {
  constexpr size_t kFetchedAhead = 64;
  std::vector<ProductKey> fetching;
  const auto count_fetched = [&] {
    for (const auto& [product, word] : fetching) {
      // A word is needed only the first time that its product is met.
      if (counter.add(product) && word) counter.add(*word);
    }
    fetching.clear();
  };
  DryRun dry_run(label_keys, [&](const ProductKey& key) {
    counter.prefetch(key);
    fetching.push_back(key);
    if (fetching.size() == kFetchedAhead) count_fetched();
  });
  Recursion recursion(dry_run);
  for (size_t item; worker.next(item);) recursion.run(forest, first + item);
  count_fetched();
}

}  // namespace dtk::cpu
