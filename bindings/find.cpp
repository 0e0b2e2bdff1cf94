// Finding a fragment.
#include "find.hpp"

#include "common.hpp"

namespace dtk::python {
namespace {

using namespace find;

Pattern make_pattern(decltype(Pattern::labels) labels, std::vector<uint32_t> sizes, Ends ends,
                     bool skips_children, std::optional<std::pair<uint64_t, uint64_t>> summary) {
  require(!sizes.empty() && sizes[0] == sizes.size() && labels.size() == sizes.size(),
          "a pattern is one tree");
  for (size_t node = 0; node < sizes.size(); ++node) {
    require(sizes[node] > 0 && node + sizes[node] <= sizes.size(), "a size is out of range");
  }
  Pattern pattern{std::move(labels), std::move(sizes), ends, skips_children, std::nullopt};
  if (summary) pattern.summary = {summary->first, summary->second};
  return pattern;
}

py::tuple count_in(const Pattern& pattern, const Forest& forest, size_t threads) {
  Array<int64_t> counts(py::ssize_t(forest.rows()));
  int64_t* const out = counts.mutable_data();
  const size_t trees = [&] {
    const py::gil_scoped_release unlocked;
    return count(pattern, forest, interruptible(threads), out);
  }();
  return py::make_tuple(counts, trees);
}

Array<int64_t> runs_in(const Pattern& pattern, const Forest& searched, const Forest& kept,
                       const Forest& quoted) {
  require(searched.rows() == kept.rows() && kept.rows() == quoted.rows(), "the rows must be equal");
  const std::vector<Run> runs = [&] {
    const py::gil_scoped_release unlocked;
    return covered_words(pattern, {searched, kept, quoted}, interruptible(1));
  }();
  return Array<int64_t>({runs.size(), size_t(3)}, reinterpret_cast<const int64_t*>(runs.data()));
}

}  // namespace

void bind_find(py::module_& module) {
  module.attr("TOO_MANY") = kTooMany;
  py::enum_<Ends>(module, "Ends")
      .value("any", Ends::kAny)
      .value("leaves", Ends::kLeaves)
      .value("inner", Ends::kInner);
  py::class_<Pattern>(module, "Pattern")
      .def(py::init(&make_pattern), "labels"_a, "sizes"_a, py::kw_only(), "ends"_a,
           "skips_children"_a, "summary"_a)
      .def("count", &count_in, "forest"_a, "threads"_a)
      .def("covered_words", &runs_in, "searched"_a, "kept"_a, "quoted"_a);
  module.def("numbered_words", &numbered_words, py::call_guard<py::gil_scoped_release>());
}

}  // namespace dtk::python
