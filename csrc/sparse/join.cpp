#include "sparse/join.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <stdexcept>

namespace dtk::sparse {
namespace {

constexpr size_t kCostOfAVector = 5000;
constexpr size_t kAhead = 32;  // how many entries ahead to prefetch
constexpr size_t kEntriesAtOnce = 1 << 22;
constexpr double kLevelsPerDoubling = kLevels / 32;  // of the rows that have a fragment

uint64_t hash_of(const Forest& forest, size_t r) {
  const Row row = forest.row(r);
  uint64_t sum = 0;
  for (uint32_t node = 0; node < row.nodes; ++node) {
    sum += stream(forest.vocabulary.hash(row.labels[node]), uint64_t(node) << 32 | row.sizes[node]);
  }
  return sum >> 1;  // a FlatMap has no place for UINT64_MAX
}

}  // namespace

// Numbers the hashes of fragments in the order in which they come. Most are among the recent ones,
// which fit in the cache. Nearly all others read one line of memory, and take no branch on it.
class Join::Numbering {
 public:
  size_t size() const { return size_; }

  // Fills an entry for each posting.
  void number(const std::vector<Posting>& postings, Entry* entries) {
    if (unknown_.size() < postings.size()) unknown_.resize(postings.size());
    Unknown* const unknown = unknown_.data();
    size_t count = 0;
    for (size_t i = 0; i < postings.size(); ++i) {
      __builtin_prefetch(
          &recent_[postings[std::min(i + kAhead, postings.size() - 1)].hash % kRecent]);
      const uint64_t hash = postings[i].hash;
      const Recent& recent = recent_[hash % kRecent];
      entries[i] = {recent.number, postings[i].value};
      unknown[count] = {hash, &entries[i]};
      count += (recent.hash != hash) | !recent.is_set;
    }
    if (size_ + count >= UINT32_MAX) throw std::bad_alloc();
    while (size_ + count > kMostInABucket * count_) grow();
    for (size_t i = 0; i < count; ++i) {
      const Bucket* const ahead =
          &buckets_[unknown[std::min(i + kAhead, count - 1)].hash >> shift_];
      __builtin_prefetch(ahead);
      __builtin_prefetch(ahead + 1);
      const auto [hash, entry] = unknown[i];
      entry->fragment = number_of(hash, uint32_t(size_));
      size_ += entry->fragment == size_;
      recent_[hash % kRecent] = {hash, entry->fragment, true};
    }
  }

 private:
  static constexpr size_t kRecent = 1 << 16, kFewBuckets = 1 << 21;
  struct Recent {
    uint64_t hash;
    uint32_t number;
    bool is_set;
  };
  struct Unknown {
    uint64_t hash;
    Entry* entry;
  };

  static constexpr unsigned kSlots = 5, kMostInABucket = 4;  // the latter on average
  struct alignas(64) Bucket {
    uint64_t hashes[kSlots];
    uint32_t numbers[kSlots];
    uint32_t used;
  };

  // The hash's number, which is `fresh` if it had none.
  uint32_t number_of(uint64_t hash, uint32_t fresh) {
    for (size_t at = hash >> shift_;; at = (at + 1) & (count_ - 1)) {
      Bucket& bucket = buckets_[at];
      unsigned matches = 1u << bucket.used;
      for (unsigned i = 0; i < kSlots; ++i) matches |= unsigned(bucket.hashes[i] == hash) << i;
      const unsigned slot = unsigned(__builtin_ctz(matches));
      if (slot == kSlots) continue;
      const bool is_new = slot == bucket.used;
      bucket.hashes[slot] = hash;
      bucket.used += is_new;
      return bucket.numbers[slot] |= fresh & (0u - is_new);
    }
  }

  void grow() {
    const Bucket *const first = buckets_, *const last = first + count_;
    const unsigned doublings =
        count_ < kFewBuckets ? 2 : 1;  // fresh pages cost more than their use
    count_ <<= doublings;
    shift_ -= doublings;
    const auto old = std::exchange(pages_, std::make_unique<cpu::Pages>(count_ * sizeof(Bucket)));
    pages_->prefer_huge(0, count_ * sizeof(Bucket));
    buckets_ = reinterpret_cast<Bucket*>(pages_->get());
    for (const Bucket* bucket = first; bucket < last; ++bucket) {
      for (unsigned i = 0; i < bucket->used; ++i) number_of(bucket->hashes[i], bucket->numbers[i]);
    }
  }

  std::vector<Recent> recent_ = std::vector<Recent>(kRecent);
  std::vector<Unknown> unknown_;
  unsigned shift_ = 64 - 9;
  size_t count_ = 1 << 9, size_ = 0;
  std::unique_ptr<cpu::Pages> pages_ = std::make_unique<cpu::Pages>(count_ * sizeof(Bucket));
  Bucket* buckets_ = reinterpret_cast<Bucket*>(pages_->get());
};

Join::Join(const Rules& rules) : rules_(rules), numbering_(std::make_unique<Numbering>()) {}
Join::~Join() = default;

void Join::add(const Forest& forest, const Job& job) {
  if (!numbering_) throw std::invalid_argument("the join is used up");
  if (kinds_.size() + forest.rows() > INT32_MAX) throw std::length_error("there are too many rows");
  std::vector<uint64_t> hashes(forest.rows());
  run_parallel(job, hashes.size(), 8 * double(forest.labels.size()), [&](WorkerContext& worker) {
    for (size_t r; worker.next(r);) hashes[r] = hash_of(forest, r);
  });
  std::vector<size_t> new_rows;
  const size_t first_kind = vectors_.all.size();
  for (size_t r = 0; r < forest.rows(); ++r) {
    const auto new_kind = [&] {
      new_rows.push_back(r);
      return int32_t(first_kind + new_rows.size() - 1);
    };
    kinds_.push_back(forest.has_fragments(r) ? kind_of_hash_.get(hashes[r], new_kind) : new_kind());
  }
  vectors_.all.resize(first_kind + new_rows.size());
  std::mutex mutex;
  for_each_block(forest, new_rows, rules_, job, [&](const std::vector<Posting>& block) {
    const std::lock_guard lock(mutex);
    store(block, first_kind);
  });
}

// The fragments' numbers depend on the order of the blocks, but no result depends on those.
void Join::store(const std::vector<Posting>& block, size_t first_kind) {
  const size_t size = block.size();
  if (free_.size() < size) {
    const size_t room = std::max(size, kEntriesAtOnce), bytes = room * sizeof(Entry);
    const cpu::Pages& pages = *storage_.emplace_back(std::make_unique<cpu::Pages>(bytes));
    pages.prefer_huge(0, bytes);
    free_.first = reinterpret_cast<Entry*>(pages.get());
    free_.last = free_.first + room;
  }
  Entry* const entries = std::exchange(free_.first, free_.first + size);
  numbering_->number(block, entries);
  for (size_t first = 0, end = 0; first < size; first = end) {
    while (end < size && block[end].row == block[first].row) ++end;
    vectors_.all[first_kind + size_t(block[first].row)] = {entries + first, entries + end};
  }
}

void Join::start_second_corpus() {
  vectors_.second_corpus = vectors_.all.size();
  kind_of_hash_ = FlatMap<int32_t>();
}

std::optional<std::vector<Link>> Join::links(double threshold, bool has_idf, size_t most,
                                             const Job& job) {
  if (!numbering_) throw std::invalid_argument("the join is used up");
  weigh(has_idf, job);
  return links_among(vectors_, threshold, most, job);
}

// How many rows have each fragment. It frees the numbering first, which is larger.
std::vector<uint32_t> Join::count_holders(const Job& job) {
  const size_t fragments = std::exchange(numbering_, nullptr)->size();
  std::vector<uint32_t> holders(fragments), copies(vectors_.all.size());
  for (const int32_t kind : kinds_) ++copies[size_t(kind)];
  run_parallel({1, job.poll}, copies.size(), 0, [&](WorkerContext& worker) {
    for (size_t kind; worker.next(kind); worker.tick(kCostOfAVector)) {
      const uint32_t rows = copies[kind];
      for (const Entry entry : vectors_.all[kind]) holders[entry.fragment] += rows;
    }
  });
  return holders;
}

// Applies the IDF, numbers the fragments anew from the rarest, and sorts each vector by level. What
// only one row has counts in its length, and is then left out.
void Join::weigh(bool has_idf, const Job& job) {
  struct Fragment {
    uint32_t number, holders;
  };
  std::vector<Fragment> fragments;
  std::vector<uint32_t> next_number(kinds_.size() + 1);  // these three go by the number of holders
  std::vector<float> factors(next_number.size(), 1);
  std::vector<uint8_t> levels(next_number.size());
  {
    const std::vector<uint32_t> holders = count_holders(job);
    for (const uint32_t rows : holders) ++next_number[rows];
    for (size_t rows = 1; rows < next_number.size(); ++rows) {
      if (has_idf)
        factors[rows] = float(1 + std::log(double(1 + kinds_.size()) / double(1 + rows)));
      if (rows == 1) continue;
      levels[rows] = uint8_t(kLevelsPerDoubling * std::log2(rows));
      const size_t first = vectors_.levels.size();
      vectors_.levels.resize(first + std::exchange(next_number[rows], uint32_t(first)),
                             levels[rows]);
    }
    fragments.reserve(holders.size());
    for (const uint32_t rows : holders) fragments.push_back({next_number[rows]++, rows});
  }

  const size_t count = vectors_.all.size();
  vectors_.squares.resize(count);
  run_parallel(job, count, double(kCostOfAVector * count), [&](WorkerContext& worker) {
    struct Weighed {
      Entry entry;
      uint32_t level;
    };
    std::vector<Weighed> weighed;
    for (size_t kind; worker.next(kind); worker.tick(kCostOfAVector)) {
      Vector& vector = vectors_.all[kind];
      const size_t size = vector.size();
      if (weighed.size() < size) weighed.resize(size);
      std::array<uint32_t, kLevels> places{};
      double squares = 0, shared = 0;
      for (size_t i = 0; i < size; ++i) {
        __builtin_prefetch(&fragments[vector.first[std::min(i + kAhead, size - 1)].fragment]);
        const auto [number, holders] = fragments[vector.first[i].fragment];
        const float value = vector.first[i].value * factors[holders];
        squares += double(value) * value;
        // Level 0 is left out. A value that is all but zero goes there too, so that no product is.
        weighed[i] = {{number, value}, value > 1e-30f ? levels[holders] : 0u};
        ++places[weighed[i].level];
      }
      const uint32_t left_out = places[0];
      std::exclusive_scan(places.begin(), places.end(), places.begin(), 0u);
      const double factor = 1 / std::sqrt(squares);
      for (size_t i = 0; i < size; ++i) {
        const auto [entry, level] = weighed[i];
        const float value = float(entry.value * factor);
        vector.first[places[level]++] = {entry.fragment, value};
        shared += (level > 0) * double(value) * value;
      }
      vector.first += left_out;
      vectors_.squares[kind] = shared;
    }
  });
}

void keep_unlike(const int32_t* firsts, const int32_t* seconds, size_t links, bool* is_kept) {
  for (size_t i = 0; i < links; ++i) {
    if (is_kept[firsts[i]]) is_kept[seconds[i]] = false;
  }
}

}  // namespace dtk::sparse
