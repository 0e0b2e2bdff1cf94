#include "sparse/postings.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "sparse/tally.hpp"

namespace dtk::sparse {
namespace {

constexpr double kCostOfANode = 200, kCostOfSortingOne = 50;
constexpr size_t kBlockNodes = 1 << 14;  // on average, of the rows that a thread takes at once

void add_unit_vector(const Tally& tally, int32_t row, std::vector<double>& shares,
                     std::vector<Posting>& postings) {
  const auto& weights = tally.weights();
  if (tally.size() == 0) return;
  shares.assign(weights.size(), 0);  // at first, how many fragments have each weight
  for (const Occurrence& fragment : tally) ++shares[fragment.weight];
  // Squares of the weights themselves could leave a double's range.
  ExtendedFloat heaviest = weights[tally.begin()->weight];
  for (size_t i = 0; i < weights.size(); ++i) {
    if (shares[i] > 0 && ratio(weights[i], heaviest) > 1) heaviest = weights[i];
  }
  double squares = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (shares[i] == 0) continue;
    const double share = ratio(weights[i], heaviest);
    squares += std::exchange(shares[i], share) * share * share;
  }
  const double factor = 1 / std::sqrt(squares);
  postings.resize(postings.size() + tally.size());
  Posting* posting = postings.data() + postings.size() - tally.size();
  for (const Occurrence& fragment : tally) {
    *posting++ = {fragment.hash, row, float(shares[fragment.weight] * factor)};
  }
}

// The unit vectors of all rows, in blocks by their first rows.
std::map<int32_t, std::vector<Posting>> in_blocks(const Forest& forest, const Rules& rules,
                                                  const Job& job) {
  std::vector<size_t> rows(forest.rows());
  std::iota(rows.begin(), rows.end(), 0);
  std::map<int32_t, std::vector<Posting>> blocks;
  std::mutex mutex;
  for_each_block(forest, rows, rules, job, [&](std::vector<Posting> block) {
    const std::lock_guard lock(mutex);
    blocks[block[0].row].swap(block);
  });
  return blocks;
}

// A stable radix sort from the top, of postings whose hashes differ only in their lowest `bits`.
void sort_by_hash(Posting* first, size_t count, unsigned bits, Posting* spare,
                  WorkerContext& worker) {
  constexpr size_t kFew = 24;
  const auto by_hash = [](const Posting& a, const Posting& b) { return a.hash < b.hash; };
  if (count <= kFew) {
    for (size_t i = 1; i < count; ++i) {
      const Posting posting = first[i];
      size_t place = i;
      for (; place > 0 && by_hash(posting, first[place - 1]); --place) {
        first[place] = first[place - 1];
      }
      first[place] = posting;
    }
    return;
  }
  if (std::is_sorted(first, first + count, by_hash)) return;  // as those of one fragment are
  worker.tick(16 * count);
  const unsigned digit_bits = std::min(bits, count > 1024 ? 8u : 6u), shift = bits - digit_bits;
  const size_t digits = size_t(1) << digit_bits;
  size_t places[1 + 256];
  std::fill_n(places, 1 + digits, 0);
  for (size_t i = 0; i < count; ++i) ++places[1 + (first[i].hash >> shift & (digits - 1))];
  std::partial_sum(places, places + digits, places);
  for (size_t i = 0; i < count; ++i) {
    spare[places[first[i].hash >> shift & (digits - 1)]++] = first[i];
  }
  std::copy_n(spare, count, first);
  for (size_t digit = 0, start = 0; digit < digits; start = places[digit++]) {
    sort_by_hash(first + start, places[digit] - start, shift, spare, worker);
  }
}

bool starts_fragment(const std::vector<Posting>& sorted, size_t i) {
  return i == 0 || sorted[i].hash != sorted[i - 1].hash;
}

// Adds `weight` times a line of the postings to `sums`. Returns the line's length.
size_t add_line(const Lines<int32_t, float>& postings, size_t line, double weight,
                std::vector<double>& sums) {
  const size_t first = size_t(postings.starts[line]), end = size_t(postings.starts[line + 1]);
  if (first > end || end > postings.size) {
    throw std::invalid_argument("its fragments' starts are out of order");
  }
  const int32_t* const rows = postings.indices;
  const float* const values = postings.values;
  double* const sum = sums.data();
  const size_t row_count = sums.size();
#pragma GCC unroll 4
  for (size_t at = first; at < end; ++at) {
    const size_t row = uint32_t(rows[at]);
    if (row >= row_count) throw std::invalid_argument("it lists a row that it does not have");
    sum[row] += weight * values[at];
  }
  return end - first;
}

struct Scored {
  double score;
  int64_t row;
  bool operator<(const Scored& other) const {  // the better one comes first
    return score != other.score ? score > other.score : row < other.row;
  }
};

// Leaves the `k` best of `sums` first in `best`, in order, and the sums at zero.
void pick(std::vector<double>& sums, size_t k, std::vector<Scored>& best) {
  best.clear();
  double least = -1;  // that k earlier rows have reached; no sound sum is negative
  for (size_t row = 0; row < sums.size(); ++row) {
    const double sum = std::exchange(sums[row], 0);
    if (sum <= least) continue;
    if (!std::isfinite(sum)) throw std::invalid_argument("it holds NaN or inf");
    best.push_back({sum, int64_t(row)});
    if (best.size() < 2 * k) continue;
    std::nth_element(best.begin(), best.begin() + (k - 1), best.end());
    best.resize(k);
    least = best.back().score;
  }
  if (best.size() < k) throw std::invalid_argument("it holds a negative number");
  std::sort(best.begin(), best.end());
}

}  // namespace

void for_each_block(const Forest& forest, const std::vector<size_t>& rows, const Rules& rules,
                    const Job& job, const std::function<void(const std::vector<Posting>&)>& take) {
  if (rows.size() > INT32_MAX) throw std::length_error("there are too many rows");
  size_t nodes = 0;
  for (const size_t r : rows) nodes += forest.row(r).nodes;
  const size_t block_rows = 1 + kBlockNodes * rows.size() / (1 + nodes + rows.size());
  const size_t blocks = (rows.size() + block_rows - 1) / block_rows;
  run_parallel(job, blocks, kCostOfANode * double(nodes), [&](WorkerContext& worker) {
    const auto listing = Listing::of(rules);
    Tally tally(rules.repeats);
    std::vector<double> shares;
    std::vector<Posting> block;
    for (size_t b; worker.next(b); block.clear()) {
      for (size_t i = b * block_rows; i < std::min((b + 1) * block_rows, rows.size()); ++i) {
        listing->list(forest, rows[i], worker);
        tally.count(*listing);
        add_unit_vector(tally, int32_t(i), shares, block);
      }
      if (!block.empty()) take(block);
    }
  });
}

std::vector<Posting> unit_vectors(const Forest& forest, const Rules& rules, const Job& job) {
  std::vector<Posting> all;
  for (const auto& [first_row, block] : in_blocks(forest, rules, job)) {
    all.insert(all.end(), block.begin(), block.end());
  }
  return all;
}

void Inverter::add(const Forest& forest, const Job& job) {
  if (rows_ + forest.rows() > INT32_MAX) throw std::length_error("an index has too many rows");
  for (const auto& [first_row, block] : in_blocks(forest, rules_, job)) {
    for (const auto [hash, row, value] : block) {
      parts_[hash >> (64 - kPartBits)].push_back({hash, int32_t(rows_) + row, value});
    }
    size_ += block.size();
  }
  rows_ += forest.rows();
}

size_t Inverter::sort(const Job& job) {
  std::atomic<size_t> fragments = 0;
  run_parallel(job, parts_.size(), kCostOfSortingOne * double(size_), [&](WorkerContext& worker) {
    std::vector<Posting> spare;
    for (size_t p; worker.next(p);) {
      std::vector<Posting>& part = parts_[p];
      spare.resize(part.size());
      sort_by_hash(part.data(), part.size(), 64 - kPartBits, spare.data(), worker);
      size_t distinct = 0;
      for (size_t i = 0; i < part.size(); ++i) distinct += starts_fragment(part, i);
      fragments += distinct;
    }
  });
  return fragments;
}

void Inverter::move_to(uint64_t* hashes, int64_t* starts, int32_t* rows, float* values) {
  int64_t place = 0;
  for (std::vector<Posting>& held : parts_) {
    const std::vector<Posting> part = std::exchange(held, {});
    for (size_t i = 0; i < part.size(); ++i, ++place) {
      if (starts_fragment(part, i)) {
        *hashes++ = part[i].hash;
        *starts++ = place;
      }
      rows[place] = part[i].row;
      values[place] = part[i].value;
    }
  }
  *starts = place;
  rows_ = size_ = 0;
}

// Hashes are spread evenly, so each guess leaves about the square root of the distance.
int64_t index_of(uint64_t hash, const uint64_t* sorted, size_t count) {
  if (count == 0) return -1;
  const int64_t last = int64_t(count - 1);
  int64_t at = 0;
  for (int guess = 0; guess < 4; ++guess) {
    const int64_t distance = int64_t((__int128_t(hash) - sorted[at]) * last >> 64);
    at = std::clamp<int64_t>(at + distance, 0, last);
  }
  while (at < last && sorted[at] < hash) ++at;
  while (at > 0 && sorted[at] > hash) --at;
  return sorted[at] == hash ? at : -1;
}

void best_rows(const Lines<int64_t, double>& queries, const Lines<int32_t, float>& postings,
               size_t row_count, size_t k, const Job& job, double* scores, int64_t* rows) {
  const double cost = 8 * double(queries.count) * double(row_count);
  run_parallel(job, queries.count, cost, [&](WorkerContext& worker) {
    std::vector<double> sums(row_count);
    std::vector<Scored> best;
    for (size_t query; worker.next(query);) {
      for (int64_t i = queries.starts[query]; i < queries.starts[query + 1]; ++i) {
        worker.tick(4 * add_line(postings, size_t(queries.indices[i]), queries.values[i], sums));
      }
      pick(sums, k, best);
      for (size_t place = 0; place < k; ++place) {
        scores[query * k + place] = best[place].score;
        rows[query * k + place] = best[place].row;
      }
      worker.tick(2 * row_count);
    }
  });
}

}  // namespace dtk::sparse
