#include "sparse/prefixes.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <numeric>
#include <tuple>
#include <utility>

#include "hash.hpp"

namespace dtk::sparse {
namespace {

constexpr size_t kCostOfAVector = 5000, kSampled = 4096;
constexpr double kSquaresRounding = 1e-10;  // of a sum of squares from which some were taken off

double square(double value) { return value * value; }

struct Prefix {
  Entry *first, *rest, *last;  // the prefix ends where the rest starts
  int32_t vector;
  uint32_t level;  // its last
  double rest_norm;
};

// `least` is the product that a pair must reach.
Prefix prefix_of(const Vectors& vectors, size_t number, double least) {
  const Vector& vector = vectors.all[number];
  Entry* rest = vector.first;
  double squares = vectors.squares[number];
  while (rest < vector.last && squares + kSquaresRounding >= square(least)) {
    squares -= square((rest++)->value);
  }
  const uint8_t level = rest > vector.first ? vectors.levels[rest[-1].fragment] : 0;
  for (; rest < vector.last && vectors.levels[rest->fragment] == level; ++rest) {
    squares -= square(rest->value);
  }
  return {vector.first,    rest,  vector.last,
          int32_t(number), level, std::sqrt(std::max(squares, 0.0) + kSquaresRounding)};
}

// The prefixes from the lowest level up, and for each fragment those that have it.
class PrefixIndex {
 public:
  struct Holder {
    uint32_t place;  // among the prefixes
    float value;
  };

  PrefixIndex(const Vectors& vectors, double least, const Job& job)
      : second_corpus_(vectors.second_corpus), starts_(line_of(vectors.levels.size(), false) + 2) {
    std::vector<Prefix> all(vectors.all.size());
    run_parallel(job, all.size(), double(kCostOfAVector * all.size()), [&](WorkerContext& worker) {
      for (size_t i; worker.next(i); worker.tick(kCostOfAVector)) {
        all[i] = prefix_of(vectors, i, least);
      }
    });
    std::copy_if(all.begin(), all.end(), std::back_inserter(prefixes_),
                 [](const Prefix& prefix) { return prefix.first < prefix.rest; });
    std::stable_sort(prefixes_.begin(), prefixes_.end(),
                     [](const Prefix& a, const Prefix& b) { return a.level < b.level; });
    for_each_holder(job, [&](size_t line, Holder) { ++starts_[line + 2]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    holders_.resize(starts_.back());
    for_each_holder(job, [&](size_t line, Holder one) { holders_[starts_[line + 1]++] = one; });
  }

  size_t size() const { return prefixes_.size(); }
  const Prefix& operator[](size_t place) const { return prefixes_[place]; }

  // Those that have the fragment, among the ones that `prefix` is compared with, in order.
  std::pair<const Holder*, const Holder*> holders(uint32_t fragment, const Prefix& prefix) const {
    const size_t line = line_of(fragment, !is_second(prefix));
    return {holders_.data() + starts_[line], holders_.data() + starts_[line + 1]};
  }

 private:
  bool is_second(const Prefix& prefix) const {
    return second_corpus_ && size_t(prefix.vector) >= *second_corpus_;
  }
  size_t line_of(size_t fragment, bool of_second) const {
    return second_corpus_ ? 2 * fragment + of_second : fragment;
  }

  template <class Visit>
  void for_each_holder(const Job& job, Visit visit) const {
    run_parallel({1, job.poll}, size(), 0, [&](WorkerContext& worker) {
      for (size_t place; worker.next(place); worker.tick(kCostOfAVector)) {
        const Prefix& prefix = prefixes_[place];
        for (const Entry entry : Vector{prefix.first, prefix.rest}) {
          visit(line_of(entry.fragment, is_second(prefix)), Holder{uint32_t(place), entry.value});
        }
      }
    });
  }

  const std::optional<size_t> second_corpus_;
  std::vector<Prefix> prefixes_;
  std::vector<size_t> starts_;
  std::vector<Holder> holders_;
};

// One thread's working memory, for comparing a vector with those whose prefixes come earlier.
class Prober {
 public:
  Prober(const PrefixIndex& index, const std::vector<uint8_t>& levels, double least)
      : index_(index),
        levels_(levels),
        least_(least),
        sums_(index.size()),
        met_(index.size() + 1),
        dense_(levels.size()) {}

  // Adds the pairs whose product is at least `least`.
  void probe(size_t place, std::vector<Link>& links, WorkerContext& worker) {
    const Prefix& own = index_[place];
    const size_t met = multiply_prefixes(place, worker);
    if (met == 0) return;
    measure({own.first, own.rest}, square(own.rest_norm), 0, own.level + 1);
    candidates_.clear();
    for (size_t i = 0; i < met; ++i) {
      const Prefix& other = index_[met_[i]];
      const double sum = std::exchange(sums_[met_[i]], 0);
      if (sum + other.rest_norm * std::sqrt(squares_from_[other.level + 1]) < least_) continue;
      candidates_.emplace_back(&other, sum);
      __builtin_prefetch(other.rest);
    }
    if (candidates_.empty()) return;
    measure({own.rest, own.last}, 0, own.level + 1, kLevels);
    for (const Entry entry : Vector{own.first, own.last}) dense_[entry.fragment] = entry.value;
    for (const auto& [other, sum] : candidates_) {
      if (const double score = completed(sum, *other); score >= least_) {
        const auto [first, second] = std::minmax(own.vector, other->vector);
        links.push_back({first, second, score});
      }
      worker.tick(64 + size_t(other->last - other->rest));
    }
    for (const Entry entry : Vector{own.first, own.last}) dense_[entry.fragment] = 0;
  }

 private:
  // Leaves in sums_ its prefix's product with each earlier one, and in met_ those that are not
  // zero.
  size_t multiply_prefixes(size_t place, WorkerContext& worker) {
    const Prefix& own = index_[place];
    double* const sums = sums_.data();
    uint32_t* const met = met_.data();
    lines_.clear();
    for (const Entry entry : Vector{own.first, own.rest}) {
      __builtin_prefetch(lines_.emplace_back(index_.holders(entry.fragment, own)).first);
    }
    size_t count = 0;
    for (size_t i = 0; i < lines_.size(); ++i) {
      const auto [first, last] = lines_[i];
      const double value = own.first[i].value;
      for (const auto* holder = first; holder < last && holder->place < place; ++holder) {
        met[count] = holder->place;
        count += sums[holder->place] == 0;
        sums[holder->place] += value * holder->value;
      }
      worker.tick(64 + 4 * size_t(last - first));
    }
    return count;
  }

  // Fills squares_from_ for some levels, given the entries that have them, and the squares above.
  void measure(Vector part, double squares, size_t lowest, size_t highest) {
    for (size_t level = highest + 1; level-- > lowest;) {
      for (; part.last > part.first && levels_[part.last[-1].fragment] >= level; --part.last) {
        squares += square(part.last[-1].value);
      }
      squares_from_[level] = squares;
    }
  }

  // Adds the product of the other's rest with dense_, or gives up with less than `least`.
  double completed(double sum, const Prefix& other) const {
    constexpr ptrdiff_t kStride = 16;
    double left = square(other.rest_norm);
    for (Entry* first = other.rest; first < other.last;) {
      const double lacking = least_ - sum;
      if (lacking > 0 && left * squares_from_[levels_[first->fragment]] < square(lacking)) break;
      const Vector part{first, first + std::min(kStride, other.last - first)};
      for (const Entry entry : part) {
        sum += double(entry.value) * dense_[entry.fragment];
        left -= square(entry.value);
      }
      first = part.last;
    }
    return sum;
  }

  const PrefixIndex& index_;
  const std::vector<uint8_t>& levels_;
  const double least_;
  std::vector<double> sums_;
  std::vector<uint32_t> met_;
  std::vector<float> dense_;
  std::vector<std::pair<const PrefixIndex::Holder*, const PrefixIndex::Holder*>> lines_;
  std::vector<std::pair<const Prefix*, double>> candidates_;  // with the product of the prefixes
  std::array<double, kLevels + 1> squares_from_{};  // of its own vector, from each level up
};

// The order in which to probe: an even sample, and then the others as they lie in memory.
std::vector<uint32_t> turns_of(const PrefixIndex& index, size_t sampled) {
  std::vector<uint32_t> turns(index.size());
  std::iota(turns.begin(), turns.end(), 0);
  for (size_t i = 0; i < sampled; ++i)
    std::swap(turns[i], turns[i + mix(i + 1) % (turns.size() - i)]);
  std::sort(turns.begin() + ptrdiff_t(sampled), turns.end(),
            [&](uint32_t a, uint32_t b) { return index[a].vector < index[b].vector; });
  return turns;
}

}  // namespace

std::optional<std::vector<Link>> links_among(const Vectors& vectors, double threshold, size_t most,
                                             const Job& job) {
  const double least = threshold * (1 - kRounding);
  const PrefixIndex index(vectors, least, job);
  const size_t count = index.size(), sampled = std::min(count, kSampled);
  const std::vector<uint32_t> turns = turns_of(index, sampled);

  // The sample tells how many links to expect. Its first few are too few to go by, so it is padded.
  std::atomic<size_t> found = 0, found_in_sample = 0, padded_sample = kSampled / 16;
  std::atomic<bool> is_too_many = false;
  const auto note = [&](size_t turn, size_t links) {
    if ((found += links) > most) is_too_many = true;
    if (turn >= sampled) return;
    const double mean = double(found_in_sample += links) / double(++padded_sample);
    if (mean * double(count) > 1.25 * double(most)) is_too_many = true;
  };

  std::vector<Link> all;
  std::mutex mutex;
  run_parallel(job, count, double(kCostOfAVector * count), [&](WorkerContext& worker) {
    Prober prober(index, vectors.levels, least);
    std::vector<Link> links;
    for (size_t turn; !is_too_many && worker.next(turn); links.clear()) {
      prober.probe(turns[turn], links, worker);
      note(turn, links.size());
      if (links.empty()) continue;
      const std::lock_guard lock(mutex);
      all.insert(all.end(), links.begin(), links.end());
    }
  });
  if (is_too_many) return std::nullopt;
  for (Link& link : all)
    link.score = link.score > 1 - kRounding ? 1 : std::max(link.score, threshold);
  std::sort(all.begin(), all.end(), [](const Link& a, const Link& b) {
    return std::tie(a.first, a.second) < std::tie(b.first, b.second);
  });
  return all;
}

}  // namespace dtk::sparse
