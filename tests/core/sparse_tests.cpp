// Takes the sparse encoder through its extremes, for the sanitizers.
#include <cmath>
#include <cstdio>
#include <map>
#include <stdexcept>

#include "cpu/loops.hpp"
#include "forests.hpp"
#include "sparse/join.hpp"
#include "sparse/matrix.hpp"
#include "sparse/naming.hpp"
#include "sparse/postings.hpp"

namespace {

using namespace dtk;
using namespace dtk::sparse;

constexpr Weights kPaper{0.5, 0.5, 0.5, 0.5, 1}, kSubsetTree{1, 1, 1, 0, 1};
constexpr Weights kPartial{0.7, 0.5, 0.5, 0, 1, 0.5};

struct Csr {
  std::vector<double> values;
  std::vector<int32_t> columns, starts;
};

template <class Columns>
Csr encode(const Forest& forest, const Rules& rules, const Columns& columns, size_t threads) {
  Matrix<double> matrix(forest, rules, columns, true, {threads, {}});
  CHECK(matrix.failures().empty());
  Csr csr{std::vector<double>(matrix.size()), std::vector<int32_t>(matrix.size()),
          std::vector<int32_t>(forest.rows() + 1)};
  matrix.move_to(csr.values.data(), csr.columns.data(), csr.starts.data(), {threads, {}});
  return csr;
}

void rows_are_sorted_unit_vectors_on_any_threads(const Forest& forest, const Rules& rules,
                                                 size_t dim) {
  const Csr one = encode(forest, rules, HashedColumns{dim}, 1);
  const Csr many = encode(forest, rules, HashedColumns{dim}, 5);
  CHECK(one.values == many.values && one.columns == many.columns && one.starts == many.starts);
  for (size_t r = 0; r < forest.rows(); ++r) {
    double squares = 0;
    for (int32_t i = one.starts[r]; i < one.starts[r + 1]; ++i) {
      CHECK(size_t(one.columns[i]) < dim);
      CHECK(i == one.starts[r] || one.columns[i - 1] < one.columns[i]);
      squares += one.values[i] * one.values[i];
    }
    CHECK(std::abs(squares - 1) < 1e-9 || (squares == 0 && (dim < 9 || !forest.has_fragments(r))));
  }
}

void every_fragment_has_a_name_and_a_column(const Forest& forest, const Rules& rules) {
  const Census census = take_census(forest, rules, {});
  const size_t count = census.hashes.size();
  const auto names =
      brackets(forest, rules, census.first_rows.data(), census.hashes.data(), count, {});
  for (const std::string& name : names) forest_of({name});
  const std::vector<double> ones(count, 1);
  const Csr csr = encode(forest, rules, FittedColumns(census.hashes.data(), ones.data(), count), 3);
  std::vector<int64_t> row_counts(count);
  for (int32_t column : csr.columns) ++row_counts[column];
  CHECK(row_counts == census.row_counts);
  const Counts counts =
      count_fragments(forest, rules, FittedColumns(census.hashes.data(), ones.data(), count), {});
  CHECK(std::equal(counts.columns.begin(), counts.columns.end(), csr.columns.begin(),
                   csr.columns.end()));
  for (size_t r = 0; r < forest.rows(); ++r) {
    const Occurrences found = describe(forest, r, rules, 64, true, {});
    const auto first = counts.counts.begin();
    CHECK(std::accumulate(first + counts.starts[r], first + counts.starts[r + 1], size_t(0)) ==
          found.hashes.size());
    for (uint32_t node : found.held) CHECK(node < forest.row(r).nodes);
  }
}

void every_row_finds_itself_in_the_postings(const Forest& forest, const Rules& rules) {
  const Job job{3, {}};
  Inverter inverter(rules);
  inverter.add(forest, job);
  inverter.add(forest, job);
  std::vector<uint64_t> hashes(inverter.sort(job));
  std::vector<int64_t> starts(hashes.size() + 1);
  std::vector<int32_t> rows(inverter.size());
  std::vector<float> values(rows.size());
  inverter.move_to(hashes.data(), starts.data(), rows.data(), values.data());
  std::vector<uint64_t> expected = take_census(forest, rules, {}).hashes;
  std::sort(expected.begin(), expected.end());
  CHECK(hashes == expected);

  std::vector<int64_t> query_starts(forest.rows() + 1), columns;
  std::vector<double> weights;
  for (const Posting& posting : unit_vectors(forest, rules, job)) {
    ++query_starts[posting.row + 1];
    columns.push_back(index_of(posting.hash, hashes.data(), hashes.size()));
    CHECK(hashes.at(columns.back()) == posting.hash);
    CHECK(index_of(~posting.hash, hashes.data(), hashes.size()) == -1);
    weights.push_back(posting.value);
  }
  std::partial_sum(query_starts.begin(), query_starts.end(), query_starts.begin());
  std::vector<double> scores(2 * forest.rows());
  std::vector<int64_t> found(scores.size());
  best_rows({query_starts.data(), columns.data(), weights.data(), forest.rows(), columns.size()},
            {starts.data(), rows.data(), values.data(), hashes.size(), rows.size()},
            2 * forest.rows(), 2, job, scores.data(), found.data());
  for (size_t i = 0; i < scores.size(); ++i) {
    CHECK(std::abs(scores[i] - (query_starts[i / 2] < query_starts[i / 2 + 1])) < 1e-6);
  }
}

// It joins the forest with a copy of itself, or if not `across`, only takes each row twice.
void the_join_misses_no_pair(const Forest& forest, const Rules& rules, bool across) {
  constexpr double kThreshold = 0.3;
  const size_t rows = forest.rows();
  std::map<uint64_t, std::vector<Posting>> holders;
  for (const Posting& posting : unit_vectors(forest, rules, {})) {
    holders[posting.hash].push_back(posting);
  }
  std::vector<double> cosines(rows * rows);
  for (const auto& [hash, postings] : holders) {
    for (const Posting& a : postings) {
      for (const Posting& b : postings) cosines[a.row * rows + b.row] += double(a.value) * b.value;
    }
  }
  Join join(rules);
  join.add(forest, {3, {}});
  if (across) join.start_second_corpus();
  join.add(forest, {1, {}});
  const auto links = join.links(kThreshold, false, SIZE_MAX, {3, {}});
  std::map<std::pair<int32_t, int32_t>, double> scores;
  for (const Link& link : *links) scores[{link.first, link.second}] = link.score;
  for (size_t a = 0; a < rows; ++a) {
    for (size_t b = 0; b < rows; ++b) {
      const auto kinds = std::minmax(join.kinds()[a], join.kinds()[rows + b]);
      const double found = kinds.first == kinds.second ? 1 : scores[kinds];
      const double cosine = cosines[a * rows + b];
      CHECK(found == 0 ? cosine < kThreshold : std::abs(found - cosine) < 1e-6);
    }
  }
}

void the_network_sorts_any_number_of_keys() {
  const auto sort_keys = cpu::instruction_set().sort_keys;
  for (size_t count = 0; sort_keys && count < 5000; count += 1 + count / 300 * 37) {
    std::vector<uint32_t> keys(count + cpu::kSpareKeys);
    for (uint32_t& key : keys) key = generator() % 9 ? uint32_t(generator()) : UINT32_MAX;
    std::vector<uint32_t> sorted(keys.begin(), keys.end() - cpu::kSpareKeys);
    std::sort(sorted.begin(), sorted.end());
    sort_keys(keys.data(), count);
    CHECK(std::equal(sorted.begin(), sorted.end(), keys.begin()));
  }
}

void a_throwing_poll_stops_every_thread() {
  const Forest forest =
      forest_of(std::vector(8, repeat("(A (B b) (C c) ", 100000) + repeat(")", 100000)));
  try {
    const Job job{2, [] { throw std::range_error("stop"); }};
    Matrix<float>(forest, {kSubsetTree, 0, 0, 0, 4, 216}, HashedColumns{64}, true, job);
    CHECK(false);
  } catch (const std::range_error&) {
  }
}

}  // namespace

int main() {
  const Forest small = random_forest(300);
  const Forest huge =
      forest_of({repeat("(A ", 20000) + "w" + repeat(")", 20000),
                 "(A" + repeat(" (B (C w))", 5000) + ")", "(A" + repeat(" (B w)", 215) + ")"});
  for (uint32_t largest : {0, 1, 4, 7}) {
    for (uint32_t cap : {1, 2, 216}) {
      for (const Rules& rules :
           {Rules{kPaper, 1, 1, 1, largest, cap}, Rules{kSubsetTree, 2, 0, 0, largest, cap},
            Rules{kPartial, 3, 0, 0, largest, cap}}) {
        for (size_t dim : {2, 129, 1 << 30})
          rows_are_sorted_unit_vectors_on_any_threads(small, rules, dim);
        rows_are_sorted_unit_vectors_on_any_threads(huge, rules, 1 << 20);
        every_fragment_has_a_name_and_a_column(small, rules);
      }
    }
  }
  rows_are_sorted_unit_vectors_on_any_threads(random_forest(20),
                                              {kSubsetTree, 0, 0, 0, kMaxSize, 32768}, 999);
  rows_are_sorted_unit_vectors_on_any_threads(random_forest(3), {kPartial, 0, 0, 0, kMaxSize, 999},
                                              999);
  for (Repeats repeats : {Repeats::kSum, Repeats::kOnce, Repeats::kLogarithm}) {
    for (const Weights& weights : {kPaper, kPartial}) {
      const Rules rules{weights, 1, 1, 1, 6, 216, repeats};
      for (const Forest* forest : {&small, &huge}) {
        rows_are_sorted_unit_vectors_on_any_threads(*forest, rules, 1 << 20);
        every_row_finds_itself_in_the_postings(*forest, rules);
        if (repeats != Repeats::kOnce) continue;
        for (bool across : {false, true}) the_join_misses_no_pair(*forest, rules, across);
      }
    }
  }
  the_network_sorts_any_number_of_keys();
  a_throwing_poll_stops_every_thread();
  std::printf("all checks hold\n");
}
