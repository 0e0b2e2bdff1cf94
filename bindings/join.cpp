// The join that finds near-duplicates.
#include "sparse/join.hpp"

#include "common.hpp"

namespace dtk::python {
namespace {

using namespace sparse;

py::object links_of(Join& join, double threshold, bool has_idf, size_t most, size_t threads) {
  const auto links = [&] {
    const py::gil_scoped_release unlocked;
    return join.links(threshold, has_idf, most, interruptible(threads));
  }();
  if (!links) return py::none();
  return py::make_tuple(field_of(*links, &Link::first), field_of(*links, &Link::second),
                        field_of(*links, &Link::score));
}

Array<bool> kept_kinds(Array<int32_t> firsts, Array<int32_t> seconds, size_t count) {
  const size_t links = size_t(firsts.size());
  const auto exists = [&](int32_t kind) { return size_t(kind) < count; };
  require(size_t(seconds.size()) == links &&
              std::all_of(firsts.data(), firsts.data() + links, exists) &&
              std::all_of(seconds.data(), seconds.data() + links, exists),
          "the links do not match the kinds");
  Array<bool> is_kept{py::ssize_t(count)};
  std::fill_n(is_kept.mutable_data(), count, true);
  keep_unlike(firsts.data(), seconds.data(), links, is_kept.mutable_data());
  return is_kept;
}

}  // namespace

void bind_join(py::module_& module) {
  module.attr("COSINE_ROUNDING") = kRounding;
  py::class_<Join>(module, "Join")
      .def(py::init<const Rules&>())
      .def("add",
           [](Join& join, const Forest& forest, size_t threads) {
             const py::gil_scoped_release unlocked;
             join.add(forest, interruptible(threads));
           })
      .def("start_second_corpus", &Join::start_second_corpus)
      .def("kinds", [](const Join& join) { return to_array(join.kinds()); })
      .def("links", &links_of, "threshold"_a, py::kw_only(), "has_idf"_a, "most"_a, "threads"_a);
  module.def("kept_kinds", &kept_kinds, "firsts"_a, "seconds"_a, "count"_a);
}

}  // namespace dtk::python
