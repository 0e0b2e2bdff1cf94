// The sparse encoder, and the index of its fragments.
#include "common.hpp"
#include "sparse/lengths.hpp"
#include "sparse/matrix.hpp"
#include "sparse/naming.hpp"
#include "sparse/postings.hpp"

namespace dtk::python {
namespace {

using namespace sparse;

template <class Index, class T>
py::tuple csr_arrays(Matrix<T>& matrix, size_t rows, size_t threads) {
  const py::ssize_t size = py::ssize_t(matrix.size());
  Array<T> values(size);
  Array<Index> columns(size), starts(py::ssize_t(rows + 1));
  T* const value_data = values.mutable_data();
  Index *const column_data = columns.mutable_data(), *const start_data = starts.mutable_data();
  {
    const py::gil_scoped_release unlocked;
    matrix.move_to(value_data, column_data, start_data, interruptible(threads));
  }
  return py::make_tuple(values, columns, starts);
}

template <class T, class Columns>
py::tuple encode(const Forest& forest, const Rules& rules, const Columns& columns, bool normalize,
                 size_t threads) {
  Matrix<T> matrix = [&] {
    const py::gil_scoped_release unlocked;
    return Matrix<T>(forest, rules, columns, normalize, interruptible(threads));
  }();
  const bool is_large = std::max(matrix.size(), forest.rows()) > INT32_MAX;
  const auto arrays = is_large ? csr_arrays<int64_t>(matrix, forest.rows(), threads)
                               : csr_arrays<int32_t>(matrix, forest.rows(), threads);
  return py::make_tuple(arrays, to_pairs(matrix.failures()));
}

template <class Columns>
void bind_encode(py::module_& module) {
  const auto in_either_type = [](const Forest& forest, const Rules& rules, const Columns& columns,
                                 bool normalize, bool float64, size_t threads) {
    return float64 ? encode<double>(forest, rules, columns, normalize, threads)
                   : encode<float>(forest, rules, columns, normalize, threads);
  };
  module.def("encode_sparse", in_either_type, "forest"_a, "rules"_a, "columns"_a, py::kw_only(),
             "normalize"_a, "float64"_a, "threads"_a);
}

size_t checked_dim(size_t dim) {
  require(dim <= sparse::kMaxDim, "dim is out of range");
  return dim;
}

py::tuple occurrences(const Forest& forest, const Rules& rules, size_t dim, bool normalize) {
  require(forest.rows() == 1, "the forest must have one row");
  checked_dim(dim);
  const Occurrences all = [&] {
    const py::gil_scoped_release unlocked;
    return describe(forest, 0, rules, dim, normalize, interruptible(1));
  }();
  const py::dict arrays("hashes"_a = to_array(all.hashes), "columns"_a = to_array(all.columns),
                        "values"_a = to_array(all.values),
                        "is_rest"_a = to_array(all.is_rest).attr("astype")("bool"),
                        "holders"_a = to_array(all.holders), "held"_a = to_array(all.held));
  return py::make_tuple(arrays, all.out_of_range);
}

auto too_short(const Forest& forest, const Rules& rules, size_t threads) {
  require(rules.weights.is_partial(), "it is for the partial tree kernel");
  const py::gil_scoped_release unlocked;
  return as_tuples(short_rows(forest, rules, interruptible(threads)));
}

py::tuple census(const Forest& forest, const Rules& rules) {
  const Census found = [&] {
    const py::gil_scoped_release unlocked;
    return take_census(forest, rules, interruptible(1));
  }();
  return py::make_tuple(to_array(found.hashes), to_array(found.first_rows),
                        to_array(found.row_counts));
}

py::tuple fragment_counts(const Forest& forest, const Rules& rules, const FittedColumns& columns) {
  const Counts found = [&] {
    const py::gil_scoped_release unlocked;
    return count_fragments(forest, rules, columns, interruptible(1));
  }();
  return py::make_tuple(to_array(found.counts), to_array(found.columns), to_array(found.starts));
}

std::vector<std::string> fragment_brackets(const Forest& forest, const Rules& rules,
                                           Array<int64_t> rows, Array<uint64_t> hashes) {
  const size_t count = size_t(hashes.size());
  check_rows(rows, count, forest.rows(), false);
  const py::gil_scoped_release unlocked;
  return brackets(forest, rules, rows.data(), hashes.data(), count, interruptible(1));
}

py::tuple whole_hash_vectors(const Forest& forest, const Rules& rules, size_t threads) {
  const std::vector<Posting> all = [&] {
    const py::gil_scoped_release unlocked;
    return unit_vectors(forest, rules, interruptible(threads));
  }();
  return py::make_tuple(field_of(all, &Posting::hash), field_of(all, &Posting::row),
                        field_of(all, &Posting::value));
}

py::tuple inverted(const py::iterable& forests, const Rules& rules, size_t threads) {
  Inverter inverter(rules);
  for (const py::handle item : forests) {
    const Forest& forest = item.cast<const Forest&>();
    const py::gil_scoped_release unlocked;
    inverter.add(forest, interruptible(threads));
  }
  const py::ssize_t size = py::ssize_t(inverter.size()), fragments = [&] {
    const py::gil_scoped_release unlocked;
    return py::ssize_t(inverter.sort(interruptible(threads)));
  }();
  Array<uint64_t> hashes(fragments);
  Array<int64_t> starts(fragments + 1);
  Array<int32_t> rows(size);
  Array<float> values(size);
  inverter.move_to(hashes.mutable_data(), starts.mutable_data(), rows.mutable_data(),
                   values.mutable_data());
  return py::make_tuple(hashes, starts, rows, values);
}

Array<int64_t> indices_of(Array<uint64_t> hashes, Array<uint64_t> sorted) {
  Array<int64_t> indices(hashes.size());
  const uint64_t* const first = sorted.data();
  const size_t count = size_t(sorted.size());
  std::transform(hashes.data(), hashes.data() + hashes.size(), indices.mutable_data(),
                 [&](uint64_t hash) { return index_of(hash, first, count); });
  return indices;
}

template <class Index, class Value>
using LineArrays = std::tuple<Array<int64_t>, Array<Index>, Array<Value>>;

template <class Index, class Value>
Lines<Index, Value> as_lines(const LineArrays<Index, Value>& arrays) {
  const auto& [starts, indices, values] = arrays;
  require(starts.size() > 0 && indices.size() == values.size(), "its arrays differ in length");
  return {starts.data(), indices.data(), values.data(), size_t(starts.size() - 1),
          size_t(indices.size())};
}

py::tuple best(const LineArrays<int64_t, double>& query_arrays,
               const LineArrays<int32_t, float>& posting_arrays, size_t row_count, size_t k,
               size_t threads) {
  const auto queries = as_lines(query_arrays);
  const auto postings = as_lines(posting_arrays);
  require(k > 0 && k <= row_count, "k is out of range");
  check_rows(std::get<0>(query_arrays), queries.count + 1, queries.size + 1, false);
  check_rows(std::get<1>(query_arrays), queries.size, postings.count, false);
  Array<double> scores({queries.count, k});
  Array<int64_t> rows({queries.count, k});
  double* const score_data = scores.mutable_data();
  int64_t* const row_data = rows.mutable_data();
  {
    const py::gil_scoped_release unlocked;
    best_rows(queries, postings, row_count, k, interruptible(threads), score_data, row_data);
  }
  return py::make_tuple(scores, rows);
}

}  // namespace

void bind_sparse(py::module_& module) {
  module.attr("MAX_SPARSE_DIM") = sparse::kMaxDim;
  module.attr("MAX_FRAGMENT_SIZE") = kMaxSize;
  py::enum_<Repeats>(module, "Repeats")
      .value("sum", Repeats::kSum)
      .value("once", Repeats::kOnce)
      .value("logarithm", Repeats::kLogarithm);
  py::class_<Rules>(module, "Rules")
      .def(py::init([](const Weights& weights, uint64_t seed, uint32_t stop_size,
                       uint32_t word_size, uint32_t largest_size, uint32_t cap, Repeats repeats) {
             return Rules{weights, seed, stop_size, word_size, largest_size, cap, repeats};
           }),
           py::kw_only(), "weights"_a, "seed"_a, "stop_size"_a, "word_size"_a, "largest_size"_a,
           "cap"_a, "repeats"_a);
  py::class_<HashedColumns>(module, "HashedColumns")
      .def(py::init([](size_t dim) { return HashedColumns{checked_dim(dim)}; }))
      .def_readonly("dim", &HashedColumns::dim);
  py::class_<FittedColumns>(module, "FittedColumns")
      .def(py::init([](Array<uint64_t> hashes, Array<double> factors) {
        require(hashes.size() == factors.size(), "each fragment needs one factor");
        return FittedColumns(hashes.data(), factors.data(), checked_dim(size_t(hashes.size())));
      }))
      .def_readonly("dim", &FittedColumns::dim);
  bind_encode<HashedColumns>(module);
  bind_encode<FittedColumns>(module);
  module.def("occurrences", &occurrences, "forest"_a, "rules"_a, py::kw_only(), "dim"_a,
             "normalize"_a);
  module.def("short_rows", &too_short, "forest"_a, "rules"_a, "threads"_a);
  module.def("census", &census, "forest"_a, "rules"_a);
  module.def("fragment_counts", &fragment_counts, "forest"_a, "rules"_a, "columns"_a);
  module.def("fragment_brackets", &fragment_brackets, "forest"_a, "rules"_a, "rows"_a, "hashes"_a);
  module.def("unit_vectors", &whole_hash_vectors, "forest"_a, "rules"_a, "threads"_a);
  module.def("inverted", &inverted, "forests"_a, "rules"_a, "threads"_a);
  module.def("indices_of", &indices_of, "hashes"_a, "sorted"_a);
  module.def("best_rows", &best, "queries"_a, "postings"_a, "row_count"_a, "k"_a, "threads"_a);
}

}  // namespace dtk::python
