// Wraps a kernel, so that a step with the same inputs as an earlier one is not recorded again.
#pragma once

#include <vector>

#include "plan/recorder.hpp"

namespace dtk::plan {

template <class Kernel>
class Sharing {
 public:
  static constexpr bool kCountsLeaves = Kernel::kCountsLeaves;
  // Places in lefts_ and rights_.
  using Left = uint32_t;
  using Right = uint32_t;

  Sharing(Recorder& recorder, size_t nodes)
      : recorder_(recorder),
        kernel_(recorder),
        words_(nodes / 8),
        extended_(nodes / 3),
        closed_(nodes / 2) {
    lefts_.reserve(nodes / 2);
    rights_.reserve(nodes);
  }

  Left head(Node node) {
    return once(heads_, recorder_.id_of(node), lefts_, [&] { return kernel_.head(node); });
  }
  Right word(Node node) {
    return once(words_, recorder_.id_of(node), rights_, [&] { return kernel_.word(node); });
  }
  Left extend(Left left, Right right) {
    return once(extended_, uint64_t(left) << 32 | right, lefts_,
                [&] { return kernel_.extend(lefts_[left].result, rights_[right].result); });
  }
  Right close(Left left, Right right, Node node) {
    return once(closed_, uint64_t(left) << 32 | right, rights_,
                [&] { return kernel_.close(lefts_[left].result, rights_[right].result, node); });
  }

 private:
  template <class Result>
  struct Step {
    Result result;
    uint32_t first_summand, end_summand;  // what it added to D
  };

  template <class Result, class Record>
  uint32_t once(FlatMap<uint32_t>& known, uint64_t key, std::vector<Step<Result>>& steps,
                Record record) {
    const std::vector<Term>& summands = recorder_.summands();
    const uint32_t next = uint32_t(steps.size());
    const uint32_t place = known.get(key, [&] {
      const uint32_t first = uint32_t(summands.size());
      const Result result = record();
      steps.push_back({result, first, uint32_t(summands.size())});
      return next;
    });
    if (place == next) return place;
    for (uint32_t i = steps[place].first_summand; i < steps[place].end_summand; ++i) {
      recorder_.add_to_total(summands[i]);
    }
    return place;
  }

  Recorder& recorder_;
  Kernel kernel_;
  FlatMap<uint32_t> heads_, words_, extended_, closed_;
  std::vector<Step<typename Kernel::Left>> lefts_;
  std::vector<Step<typename Kernel::Right>> rights_;
};

}  // namespace dtk::plan
