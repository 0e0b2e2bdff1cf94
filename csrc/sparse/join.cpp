#include "sparse/join.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <tuple>

#include "cpu/memory.hpp"
#include "sparse/postings.hpp"

namespace dtk::sparse {
namespace {

constexpr double kCostOfAnEntry = 20, kCostOfAProbe = 5000;
constexpr ptrdiff_t kAhead = 16;  // how many entries ahead to prefetch

// Fragments that about as many rows have share a level, so that no vector needs sorting.
constexpr size_t kLevels = 128;
constexpr double kLevelsPerDoubling = 4;

uint64_t hash_of(const Forest& forest, size_t r) {
  const Row row = forest.row(r);
  uint64_t sum = 0;
  for (uint32_t node = 0; node < row.nodes; ++node) {
    sum += stream(forest.vocabulary.hash(row.labels[node]), uint64_t(node) << 32 | row.sizes[node]);
  }
  return sum >> 1;  // a FlatMap has no place for UINT64_MAX
}

// For each level, the norm of the part of a vector that lies above it.
using Rests = std::array<double, kLevels>;

Rests rests_of(const Vector& vector, const std::vector<uint8_t>& levels) {
  Rests rests{};
  for (const Entry entry : vector)
    rests[levels[entry.fragment]] += double(entry.value) * entry.value;
  double above = 0;
  for (size_t level = kLevels; level-- > 0;) above += std::exchange(rests[level], std::sqrt(above));
  return rests;
}

// A vector's prefix is its fragments up to the first level above which less than the threshold is
// left. Two vectors that reach the threshold share a fragment of both prefixes.
struct Prefix {
  int32_t kind;
  uint32_t level;
  double rest;  // the norm above that level
};

// The prefixes from the lowest level up, and for each fragment those that have it.
class Prefixes {
 public:
  struct Holder {
    uint32_t place;  // among the prefixes
    float value;
  };

  Prefixes(const std::vector<Vector>& vectors, const std::vector<uint8_t>& levels,
           std::optional<size_t> second_corpus, double least, const Job& job)
      : second_corpus_(second_corpus), prefixes_(vectors.size()) {
    const double cost = kCostOfAProbe * double(vectors.size());
    run_parallel(job, vectors.size(), cost, [&](WorkerContext& worker) {
      for (size_t kind; worker.next(kind);) {
        const Rests rests = rests_of(vectors[kind], levels);
        uint32_t level = 0;
        while (level + 1 < kLevels && rests[level] >= least) ++level;
        prefixes_[kind] = {int32_t(kind), level, rests[level]};
        worker.tick(size_t(kCostOfAProbe));
      }
    });
    std::stable_sort(prefixes_.begin(), prefixes_.end(),
                     [](const Prefix& a, const Prefix& b) { return a.level < b.level; });

    const auto for_each_entry = [&](auto visit) {
      run_parallel({1, job.poll}, size(), 0, [&](WorkerContext& worker) {
        for (size_t place; worker.next(place);) {
          const Prefix& prefix = prefixes_[place];
          const uint32_t end = first_above(prefix.level, levels);
          for (const Entry entry : vectors[size_t(prefix.kind)]) {
            if (entry.fragment >= end) continue;
            visit(line_of(entry.fragment, is_second(prefix)), Holder{uint32_t(place), entry.value});
          }
          worker.tick(size_t(kCostOfAProbe));
        }
      });
    };
    for (size_t level = 0; level < kLevels; ++level) {
      ends_[level] =
          uint32_t(std::upper_bound(levels.begin(), levels.end(), level) - levels.begin());
    }
    starts_.resize(line_of(uint32_t(levels.size()), false) + 2);
    for_each_entry([&](size_t line, Holder) { ++starts_[line + 2]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    holders_.resize(starts_.back());
    for_each_entry([&](size_t line, Holder holder) { holders_[starts_[line + 1]++] = holder; });
  }

  size_t size() const { return prefixes_.size(); }
  const Prefix& operator[](size_t place) const { return prefixes_[place]; }
  uint32_t first_above(uint32_t level, const std::vector<uint8_t>&) const { return ends_[level]; }

  // Those that have the fragment, among the ones that `prefix` is compared with, in order.
  std::pair<const Holder*, const Holder*> holders(uint32_t fragment, const Prefix& prefix) const {
    const size_t line = line_of(fragment, second_corpus_ && !is_second(prefix));
    return {holders_.data() + starts_[line], holders_.data() + starts_[line + 1]};
  }

 private:
  bool is_second(const Prefix& prefix) const {
    return second_corpus_ && size_t(prefix.kind) >= *second_corpus_;
  }
  size_t line_of(uint32_t fragment, bool of_second) const {
    return second_corpus_ ? 2 * size_t(fragment) + of_second : fragment;
  }

  const std::optional<size_t> second_corpus_;
  std::vector<Prefix> prefixes_;
  std::array<uint32_t, kLevels> ends_;
  std::vector<size_t> starts_;
  std::vector<Holder> holders_;
};

// One thread's working memory, for comparing a vector with those whose prefixes come before its
// own.
class Prober {
 public:
  Prober(const std::vector<Vector>& vectors, const std::vector<uint8_t>& levels,
         const Prefixes& prefixes, double threshold, double least)
      : vectors_(vectors),
        levels_(levels),
        prefixes_(prefixes),
        threshold_(threshold),
        least_(least),
        sums_(prefixes.size()),
        met_(prefixes.size() + 1),
        dense_(levels.size()) {}

  void probe(size_t place, std::vector<Link>& links, WorkerContext& worker) {
    const Prefix& own = prefixes_[place];
    const Vector& vector = vectors_[size_t(own.kind)];
    const size_t met = multiply_prefixes(place, worker);
    if (met == 0) return;
    const Rests rests = rests_of(vector, levels_);
    size_t left = 0;
    for (size_t i = 0; i < met; ++i) {
      const Prefix& other = prefixes_[met_[i]];
      const double most = std::exchange(sums_[met_[i]], 0) + other.rest * rests[other.level];
      met_[left] = uint32_t(other.kind);
      left += most >= least_;
    }
    if (left == 0) return;
    for (const Entry entry : vector) dense_[entry.fragment] = entry.value;
    for (size_t i = 0; i < left; ++i) {
      const int32_t kind = int32_t(met_[i]);
      const double score = times_dense(vectors_[size_t(kind)], worker);
      if (score <= 0 || score < threshold_ - kRounding) continue;
      const double rounded = score > 1 - kRounding ? 1 : std::max(score, threshold_);
      links.push_back({std::min(kind, own.kind), std::max(kind, own.kind), rounded});
    }
    for (const Entry entry : vector) dense_[entry.fragment] = 0;
  }

 private:
  // Leaves in sums_ its prefix's product with each earlier one, and in met_ those that are not
  // zero.
  size_t multiply_prefixes(size_t place, WorkerContext& worker) {
    const Prefix& own = prefixes_[place];
    const uint32_t end = prefixes_.first_above(own.level, levels_);
    double* const sums = sums_.data();
    uint32_t* const met = met_.data();
    size_t count = 0;
    for (const Entry entry : vectors_[size_t(own.kind)]) {
      if (entry.fragment >= end) continue;
      const auto [first, last] = prefixes_.holders(entry.fragment, own);
      for (const auto* holder = first; holder < last && holder->place < place; ++holder) {
        met[count] = holder->place;
        count += sums[holder->place] == 0;
        sums[holder->place] += double(entry.value) * holder->value;
      }
      worker.tick(64 + 4 * size_t(last - first));
    }
    return count;
  }

  double times_dense(const Vector& vector, WorkerContext& worker) const {
    double sum = 0;
    for (const Entry entry : vector) sum += double(entry.value) * dense_[entry.fragment];
    worker.tick(64 + 4 * size_t(vector.last - vector.first));
    return sum;
  }

  const std::vector<Vector>& vectors_;
  const std::vector<uint8_t>& levels_;
  const Prefixes& prefixes_;
  const double threshold_, least_;
  std::vector<double> sums_;
  std::vector<uint32_t> met_;
  std::vector<float> dense_;
};

// A step with which 0, step, 2 step... modulo `count` visits every number, evenly from the start.
size_t scattering_step(size_t count) {
  size_t step = 1 + size_t(0.618034 * double(count));
  while (std::gcd(step, count) > 1) ++step;
  return step;
}

}  // namespace

// Numbers the hashes of fragments in the order in which they come.
class Join::Numbering {
 public:
  size_t size() const { return size_; }

  void prefetch(uint64_t hash) const { __builtin_prefetch(&cells()[place_of(hash)]); }

  uint32_t number(uint64_t hash) {
    Cell& cell = cell_of(hash);
    if (cell.number_plus_one) return cell.number_plus_one - 1;
    if (size_ == UINT32_MAX - 1) throw std::bad_alloc();
    cell = {hash, uint32_t(++size_)};
    if (4 * size_ > 3 * room_) grow();
    return uint32_t(size_ - 1);
  }

 private:
  struct __attribute__((packed, aligned(4))) Cell {
    uint64_t hash;
    uint32_t number_plus_one;
  };

  Cell* cells() const { return reinterpret_cast<Cell*>(pages_->get()); }
  size_t place_of(uint64_t hash) const { return hash >> shift_; }

  Cell& cell_of(uint64_t hash) const {
    Cell* const cells = this->cells();
    size_t at = place_of(hash);
    while (cells[at].hash != hash && cells[at].number_plus_one) at = (at + 1) & (room_ - 1);
    return cells[at];
  }

  void grow() {
    const Cell *const first = cells(), *const last = first + room_;
    room_ *= 2;
    --shift_;
    const auto old = std::exchange(pages_, std::make_unique<cpu::Pages>(room_ * sizeof(Cell)));
    pages_->prefer_huge(0, room_ * sizeof(Cell));
    for (const Cell* cell = first; cell < last; ++cell) {
      if (cell->number_plus_one) cell_of(cell->hash) = *cell;
    }
  }

  unsigned shift_ = 64 - 10;
  size_t room_ = 1 << 10, size_ = 0;
  std::unique_ptr<cpu::Pages> pages_ = std::make_unique<cpu::Pages>(room_ * sizeof(Cell));
};

Join::Join(const Rules& rules) : rules_(rules), numbering_(std::make_unique<Numbering>()) {}
Join::~Join() = default;

void Join::add(const Forest& forest, const Job& job) {
  if (!numbering_) throw std::invalid_argument("the join has been weighed already");
  if (kinds_.size() + forest.rows() > INT32_MAX) throw std::length_error("there are too many rows");
  std::vector<uint64_t> hashes(forest.rows());
  run_parallel(job, hashes.size(), 8 * double(forest.labels.size()), [&](WorkerContext& worker) {
    for (size_t r; worker.next(r);) hashes[r] = hash_of(forest, r);
  });
  std::vector<size_t> new_rows;
  const size_t first_kind = vectors_.size();
  for (size_t r = 0; r < forest.rows(); ++r) {
    const auto new_kind = [&] {
      new_rows.push_back(r);
      return int32_t(first_kind + new_rows.size() - 1);
    };
    kinds_.push_back(forest.has_fragments(r) ? kind_of_hash_.get(hashes[r], new_kind) : new_kind());
  }
  vectors_.resize(first_kind + new_rows.size());

  const auto blocks = unit_vectors_in_blocks(forest, new_rows, rules_, job);
  size_t size = 0;
  for (const auto& block : blocks) size += block.size();
  Entry* entry = storage_.emplace_back(size).data();
  for (const auto& block : blocks) {
    for (const Posting& posting : block) {
      if (block.data() + block.size() - &posting > kAhead) {
        numbering_->prefetch((&posting)[kAhead].hash);
      }
      Vector& vector = vectors_[first_kind + size_t(posting.row)];
      if (!vector.first) vector.first = entry;
      *entry = {numbering_->number(posting.hash), posting.value};
      vector.last = ++entry;
    }
  }
}

void Join::start_second_corpus() {
  second_corpus_ = vectors_.size();
  kind_of_hash_ = FlatMap<int32_t>();
}

void Join::weigh(bool has_idf, const Job& job) {
  if (!numbering_) throw std::invalid_argument("the join has been weighed already");
  std::vector<uint32_t> holders(numbering_->size()), copies(vectors_.size());
  numbering_.reset();
  for (const int32_t kind : kinds_) ++copies[size_t(kind)];
  size_t size = 0;
  run_parallel({1, job.poll}, vectors_.size(), 0, [&](WorkerContext& worker) {
    for (size_t kind; worker.next(kind);) {
      for (const Entry entry : vectors_[kind]) holders[entry.fragment] += copies[kind];
      size += size_t(vectors_[kind].last - vectors_[kind].first);
      worker.tick(size_t(kCostOfAProbe));
    }
  });

  // Fragments are numbered anew from the rarest, less those that only one row has.
  constexpr uint32_t kUnshared = UINT32_MAX;
  std::vector<uint32_t> next_number(kinds_.size() + 2);
  for (const uint32_t rows : holders) next_number[rows] += rows > 1;
  std::vector<float> factors(next_number.size(), 1);
  for (size_t rows = 1; rows < next_number.size(); ++rows) {
    const uint32_t fragments = std::exchange(next_number[rows], uint32_t(levels_.size()));
    levels_.resize(levels_.size() + fragments, uint8_t(kLevelsPerDoubling * std::log2(rows)));
    if (has_idf) factors[rows] = float(1 + std::log(double(1 + kinds_.size()) / double(1 + rows)));
  }
  std::vector<Entry> renewed(holders.size());
  for (size_t i = 0; i < holders.size(); ++i) {
    renewed[i] = {holders[i] > 1 ? next_number[holders[i]]++ : kUnshared, factors[holders[i]]};
  }

  run_parallel(job, vectors_.size(), kCostOfAnEntry * double(size), [&](WorkerContext& worker) {
    for (size_t kind; worker.next(kind);) {
      Vector& vector = vectors_[kind];
      Entry* last = vector.first;
      double squares = 0;
      for (const Entry entry : vector) {
        const auto [number, factor] = renewed[entry.fragment];
        const float value = entry.value * factor;
        squares += double(value) * value;
        *last = {number, value};
        last += number != kUnshared && value > 1e-30f;  // so that no product is zero
      }
      vector.last = last;
      const double factor = 1 / std::sqrt(squares);
      for (Entry& entry : vector) entry.value = float(entry.value * factor);
      worker.tick(size_t(kCostOfAProbe));
    }
  });
}

std::optional<std::vector<Link>> Join::links(double threshold, size_t most, const Job& job) const {
  if (numbering_) throw std::invalid_argument("the join has not been weighed");
  const double least = threshold - 2 * kRounding;
  const Prefixes prefixes(vectors_, levels_, second_corpus_, least, job);
  const size_t count = prefixes.size(), step = scattering_step(count);

  // The probes so far are an even sample. The first few are too few to go by, so it is padded.
  std::atomic<size_t> found = 0, probed = 0;
  std::atomic<bool> is_too_many = false;
  const auto note = [&](size_t links) {
    const double share = std::min(1.0, 1.25 * double(++probed + 256) / double(count));
    if (double(found += links) > share * double(most)) is_too_many = true;
  };

  std::vector<Link> all;
  std::mutex mutex;
  run_parallel(job, count, kCostOfAProbe * double(count), [&](WorkerContext& worker) {
    Prober prober(vectors_, levels_, prefixes, threshold, least);
    std::vector<Link> links;
    for (size_t turn; !is_too_many && worker.next(turn); links.clear()) {
      prober.probe(turn * step % count, links, worker);
      note(links.size());
      if (links.empty()) continue;
      const std::lock_guard lock(mutex);
      all.insert(all.end(), links.begin(), links.end());
    }
  });
  if (is_too_many) return std::nullopt;
  std::sort(all.begin(), all.end(), [](const Link& a, const Link& b) {
    return std::tie(a.first, a.second) < std::tie(b.first, b.second);
  });
  return all;
}

void keep_unlike(const int32_t* firsts, const int32_t* seconds, size_t links, bool* is_kept) {
  for (size_t i = 0; i < links; ++i) {
    if (is_kept[firsts[i]]) is_kept[seconds[i]] = false;
  }
}

}  // namespace dtk::sparse
