// The exact kernel.
#include "exact_kernel.hpp"

#include "common.hpp"

namespace dtk::python {
namespace {

std::optional<std::tuple<size_t, size_t, double>> kernel(const Forest& a, const Forest* b,
                                                         const Weights& weights, bool normalize,
                                                         size_t threads, Array<double> gram) {
  require(size_t(gram.size()) == a.rows() * (b ? *b : a).rows(), "gram has the wrong size");
  double* out = gram.mutable_data();
  const py::gil_scoped_release unlocked;
  const auto bad = exact_kernel(a, b, weights, normalize, interruptible(threads), out);
  if (!bad) return std::nullopt;
  return std::tuple(bad->row, bad->column, bad->log10);
}

}  // namespace

void bind_exact_kernel(py::module_& module) {
  module.def("exact_kernel", &kernel, "a"_a, "b"_a, "weights"_a, "normalize"_a, "threads"_a,
             "gram"_a.noconvert());
}

}  // namespace dtk::python
