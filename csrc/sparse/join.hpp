// Gathers rows as the weighted vectors among which prefixes.hpp finds near-duplicates.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "cpu/memory.hpp"
#include "flat_map.hpp"
#include "sparse/postings.hpp"
#include "sparse/prefixes.hpp"

namespace dtk::sparse {

// Holds a corpus, or two that are to be compared with each other. Equal rows of one corpus are one
// *kind*, which has one vector. Each row with no fragments is a kind of its own.
class Join {
 public:
  explicit Join(const Rules& rules);
  ~Join();

  // Its rows follow those that were added before.
  void add(const Forest& forest, const Job& job);
  // The rows that are added from now on are compared only with the earlier ones.
  void start_second_corpus();
  // Each row's kind. Kinds are numbered in the order of their first rows.
  const std::vector<int32_t>& kinds() const { return kinds_; }

  // Once, after the last `add`: the links between kinds, as `links_among` gives them.
  std::optional<std::vector<Link>> links(double threshold, bool has_idf, size_t most,
                                         const Job& job);

 private:
  class Numbering;

  void store(const std::vector<Posting>& block, size_t first_kind);
  std::vector<uint32_t> count_holders(const Job& job);
  void weigh(bool has_idf, const Job& job);

  const Rules rules_;
  std::unique_ptr<Numbering> numbering_;
  FlatMap<int32_t> kind_of_hash_;
  std::vector<int32_t> kinds_;
  Vectors vectors_;  // by kind
  std::vector<std::unique_ptr<cpu::Pages>> storage_;
  Vector free_{};  // the part of the last pages that no vector has yet
};

// Goes through the kinds in order, and keeps each that has no link to a kept one. The links must be
// sorted by `firsts`.
void keep_unlike(const int32_t* firsts, const int32_t* seconds, size_t links, bool* is_kept);

}  // namespace dtk::sparse
