#include "sparse/naming.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <numeric>
#include <stdexcept>

#include "find.hpp"
#include "flat_map.hpp"
#include "sparse/row_builder.hpp"

namespace dtk::sparse {
namespace {

// Printing every subtree of a deep tree would take time quadratic in its depth.
constexpr uint32_t kMostNodesPrinted = 500;

// A summary has its subtree's hash at seed 0, whatever the listing's seed, so that `find` knows it.
// The row's `subtree_hashes` are filled in when the first is needed.
std::string print(const Forest& forest, size_t r, const Listing& listing,
                  const Occurrence& occurrence, std::vector<uint64_t>& subtree_hashes) {
  const Row row = forest.row(r);
  std::vector<uint32_t> nodes = listing.nodes(row, occurrence);
  const uint32_t root = nodes[0];
  std::string text = "(" + std::string(forest.vocabulary[row.labels[root]]);
  if (listing.is_rest(occurrence)) {
    if (row.sizes[root] > kMostNodesPrinted) {
      if (subtree_hashes.empty()) subtree_hashes = find::subtree_hashes(forest, r);
      char summary[64];
      std::snprintf(summary, sizeof summary, " … %" PRIu32 " nodes #%016" PRIx64 ")",
                    row.sizes[root], subtree_hashes[root]);
      return text + summary;
    }
    nodes.resize(row.sizes[root]);
    std::iota(nodes.begin(), nodes.end(), root);
  }
  std::vector<uint32_t> open{row.end(root)};  // where each open bracket ends
  for (size_t i = 1; i < nodes.size(); ++i) {
    const uint32_t node = nodes[i];
    for (; open.back() <= node; open.pop_back()) text += ')';
    text.append(row.is_leaf(node) ? " " : " (").append(forest.vocabulary[row.labels[node]]);
    if (!row.is_leaf(node)) open.push_back(row.end(node));
  }
  return text.append(open.size(), ')');
}

// Runs `body` on the caller's thread, where Ctrl-C can stop it.
void run_alone(const Job& job, const std::function<void(WorkerContext&)>& body) {
  run_parallel({1, job.poll}, 1, 0, body);
}

}  // namespace

Occurrences describe(const Forest& forest, size_t r, const Rules& rules, size_t dim, bool normalize,
                     const Job& job) {
  const auto listing = Listing::of(rules);
  run_alone(job, [&](WorkerContext& worker) { listing->list(forest, r, worker); });
  const HashedColumns columns{dim};
  RowBuilder builder(rules.weights.scale, rules.repeats, normalize);
  builder.build(*listing, columns);

  Occurrences all;
  all.out_of_range = builder.out_of_range<double>();
  for (const Occurrence& occurrence : *listing) {
    Place place;
    columns.find(occurrence.hash, place);
    const double value = builder.value_of(occurrence.hash, listing->weights()[occurrence.weight]);
    const std::vector<uint32_t> nodes = listing->nodes(forest.row(r), occurrence);
    all.holders.insert(all.holders.end(), nodes.size(), uint32_t(all.hashes.size()));
    all.held.insert(all.held.end(), nodes.begin(), nodes.end());
    all.hashes.push_back(occurrence.hash);
    all.columns.push_back(int32_t(place.column));
    all.values.push_back(place.negative ? -value : value);
    all.is_rest.push_back(listing->is_rest(occurrence));
  }
  return all;
}

Census take_census(const Forest& forest, const Rules& rules, const Job& job) {
  Census census;
  std::vector<size_t> last_rows;
  FlatMap<size_t> indices;
  const auto listing = Listing::of(rules);
  run_alone(job, [&](WorkerContext& worker) {
    for (size_t r = 0; r < forest.rows(); ++r) {
      listing->list(forest, r, worker);
      for (const Occurrence& occurrence : *listing) {
        const size_t i = indices.get(occurrence.hash, [&] {
          census.hashes.push_back(occurrence.hash);
          census.first_rows.push_back(int64_t(r));
          census.row_counts.push_back(1);
          last_rows.push_back(r);
          return last_rows.size() - 1;
        });
        census.row_counts[i] += std::exchange(last_rows[i], r) != r;
      }
    }
  });
  return census;
}

Counts count_fragments(const Forest& forest, const Rules& rules, const FittedColumns& columns,
                       const Job& job) {
  Counts all;
  std::vector<int32_t> in_row(columns.dim);
  const auto listing = Listing::of(rules);
  run_alone(job, [&](WorkerContext& worker) {
    for (size_t r = 0; r < forest.rows(); ++r) {
      listing->list(forest, r, worker);
      const size_t first = all.columns.size();
      for (const Occurrence& occurrence : *listing) {
        if (Place place; columns.find(occurrence.hash, place) && in_row[place.column]++ == 0) {
          all.columns.push_back(int32_t(place.column));
        }
      }
      std::sort(all.columns.begin() + first, all.columns.end());
      for (size_t i = first; i < all.columns.size(); ++i) {
        all.counts.push_back(std::exchange(in_row[all.columns[i]], 0));
      }
      all.starts.push_back(int64_t(all.columns.size()));
    }
  });
  return all;
}

std::vector<std::string> brackets(const Forest& forest, const Rules& rules, const int64_t* rows,
                                  const uint64_t* hashes, size_t count, const Job& job) {
  std::vector<std::string> texts(count);
  const auto listing = Listing::of(rules);
  run_alone(job, [&](WorkerContext& worker) {
    FlatMap<const Occurrence*> by_hash;
    std::vector<uint64_t> subtree_hashes;
    for (size_t i = 0; i < count; ++i) {
      if (i == 0 || rows[i] != rows[i - 1]) {
        listing->list(forest, size_t(rows[i]), worker);
        subtree_hashes.clear();
        by_hash = FlatMap<const Occurrence*>(listing->size());
        for (const Occurrence& found : *listing) by_hash.get(found.hash, [&] { return &found; });
      }
      const auto found = by_hash.find(hashes[i]);
      if (!found) throw std::invalid_argument("the fragment is not in the row");
      texts[i] = print(forest, size_t(rows[i]), *listing, **found, subtree_hashes);
      worker.tick(8 * texts[i].size());
    }
  });
  return texts;
}

}  // namespace dtk::sparse
