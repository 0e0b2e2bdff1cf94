// The exact kernel.
#include "common.hpp"
#include "exact/gram.hpp"

namespace dtk::python {
namespace {

// Unit vectors, and the row of them for each node of the first forest and then of the second.
using Words = std::pair<Array<double>, Array<int64_t>>;

std::optional<std::tuple<size_t, size_t, double>> kernel(const Forest& a, const Forest* b,
                                                         const Weights& weights, bool normalize,
                                                         size_t threads, Array<double> gram,
                                                         const std::optional<Words>& words,
                                                         bool paired) {
  const size_t width = (b ? *b : a).rows();
  require(!paired || width == a.rows(), "the rows do not pair up");
  require(size_t(gram.size()) == (paired ? 1 : a.rows()) * width, "gram has the wrong size");
  exact::Trees rows{a}, columns{b ? *b : a};
  exact::WordVectors vectors;
  if (words) {
    const auto& [table, node_rows] = *words;
    require(table.ndim() == 2, "the word vectors must be a matrix");
    vectors = {table.data(), size_t(table.shape(0)), size_t(table.shape(1))};
    check_rows(node_rows, a.labels.size() + (b ? b->labels.size() : 0), vectors.rows);
    rows.word_rows = node_rows.data();
    columns.word_rows = node_rows.data() + a.labels.size();
  }
  double* out = gram.mutable_data();
  const py::gil_scoped_release unlocked;
  const auto fill = paired ? exact::fill_pairs : exact::fill_gram;
  const auto bad =
      fill(rows, b ? &columns : nullptr, vectors, weights, normalize, interruptible(threads), out);
  if (!bad) return std::nullopt;
  return std::tuple(bad->row, bad->column, bad->log10);
}

}  // namespace

void bind_exact_kernel(py::module_& module) {
  module.def("exact_kernel", &kernel, "a"_a, "b"_a, "weights"_a, "normalize"_a, "threads"_a,
             "gram"_a.noconvert(), "words"_a, "paired"_a);
}

}  // namespace dtk::python
