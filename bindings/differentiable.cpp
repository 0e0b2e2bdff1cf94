// The forward and backward passes with supplied vectors.
#include "differentiable.hpp"

#include <algorithm>

#include "common.hpp"
#include "cpu/labels.hpp"
#include "cpu/loops.hpp"
#include "cpu/projection.hpp"
#include "shuffles.hpp"

namespace dtk::python {
namespace {

template <class T>
using Maybe = std::optional<Array<T>>;
// A table of vectors, and the row of it for each label or node.
template <class T>
using Table = std::optional<std::pair<Array<T>, Array<int64_t>>>;
// Pretrained words, and the row of them for each node.
using Projected = std::optional<std::pair<const cpu::Projection&, Array<int64_t>>>;

template <class T>
struct SizedDifferentiable {
  size_t dim;
  std::unique_ptr<Differentiable<T>> passes;

  Supplied<T> supplied(const Forest& forest, const Weights& weights, const Table<T>& labels,
                       const Table<T>& words, const Projected& projected) const {
    Supplied<T> all{weights};
    if (labels) {
      check_rows(labels->second, forest.vocabulary.size(), size_t(labels->first.size()) / dim);
      all.labels = labels->first.data();
      all.label_rows = labels->second.data();
    }
    if (words) {
      check_rows(words->second, forest.labels.size(), size_t(words->first.size()) / dim);
      all.words = words->first.data();
      all.word_rows = words->second.data();
    }
    if (projected) {
      require(!words, "there are both words and projected words");
      require(projected->first.dim() == dim, "the projection has the wrong dim");
      check_rows(projected->second, forest.labels.size(), projected->first.words());
      all.projection = &projected->first;
      all.word_rows = projected->second.data();
    }
    return all;
  }
};

template <class T>
T* gradient_of(const Table<T>& table, Maybe<T>& gradient) {
  if (!gradient) return nullptr;
  require(table && table->first.size() == gradient->size(), "a gradient has the wrong size");
  return gradient->mutable_data();
}

template <class T>
void bind_passes(py::module_& module, const char* name) {
  using Self = SizedDifferentiable<T>;
  const auto create = [](const Settings& settings, size_t recorded_bytes) {
    return Self{settings.dim, cpu::make_differentiable<T>(settings, recorded_bytes)};
  };
  const auto forward = [](Self& self, const Forest& forest, const Weights& weights,
                          const Table<T>& labels, const Table<T>& words, const Projected& projected,
                          Recording* recording, size_t threads, Array<T> out,
                          Maybe<double> measures) {
    RowMeasure* measured = as_measures(measures, forest);
    require(size_t(out.size()) == forest.rows() * self.dim, "out has the wrong size");
    const Supplied<T> supplied = self.supplied(forest, weights, labels, words, projected);
    T* data = out.mutable_data();
    const py::gil_scoped_release unlocked;
    return to_pairs(
        self.passes->forward(forest, supplied, interruptible(threads), data, measured, recording));
  };
  const auto backward = [](Self& self, const Forest& forest, const Weights& weights,
                           const Table<T>& labels, const Table<T>& words,
                           const Projected& projected, Recording* recording, size_t threads,
                           const Array<T>& directions, Maybe<T> of_labels, Maybe<T> of_words,
                           Maybe<double> terms, bool holds_norm) {
    require(size_t(directions.size()) == forest.rows() * self.dim, "directions has the wrong size");
    require(!terms || size_t(terms->size()) == 4 * forest.labels.size(),
            "terms has the wrong size");
    const Supplied<T> supplied = self.supplied(forest, weights, labels, words, projected);
    const Gradients<T> gradients{gradient_of(labels, of_labels), gradient_of(words, of_words),
                                 terms ? reinterpret_cast<Terms*>(terms->mutable_data()) : nullptr,
                                 holds_norm};
    const py::gil_scoped_release unlocked;
    return self.passes->backward(forest, supplied, directions.data(), interruptible(threads),
                                 gradients, recording);
  };
  const auto exact = [](const char* argument) { return py::arg(argument).noconvert(); };
  using RecordingKeepsSelf = py::keep_alive<7, 1>;
  py::class_<Self>(module, name)
      .def(py::init(create))
      .def("forward", forward, "forest"_a, py::kw_only(), "weights"_a, exact("labels"),
           exact("words"), exact("projected"), "recording"_a, "threads"_a, exact("out"),
           exact("measures") = py::none(), RecordingKeepsSelf())
      .def("backward", backward, "forest"_a, py::kw_only(), "weights"_a, exact("labels"),
           exact("words"), exact("projected"), "recording"_a, "threads"_a, exact("directions"),
           exact("of_labels"), exact("of_words"), exact("terms"), "holds_norm"_a = false);
}

// Adds up matrices, each with a factor for each row. NumPy would take several passes.
template <class T>
Array<T> weighted_rows(const std::vector<std::pair<Array<T>, Array<T>>>& terms) {
  const Array<T>& first = terms.at(0).first;
  require(first.ndim() == 2, "the rows must have two axes");
  const size_t count = size_t(first.shape(0)), dim = size_t(first.shape(1));
  for (const auto& [rows, factors] : terms) {
    require(rows.size() == first.size() && size_t(factors.size()) == count, "the terms differ");
  }
  Array<T> sum({count, dim});
  for (size_t row = 0; row < count; ++row) {
    T* out = sum.mutable_data() + row * dim;
    for (const auto& [rows, factors] : terms) {
      const auto step = &rows == &first ? cpu::loops<T>().scale : cpu::loops<T>().add_scaled;
      step(out, factors.data()[row], rows.data() + row * dim, dim);
    }
  }
  return sum;
}

template <class T>
void project(const cpu::Projection& projection, const Array<int64_t>& rows, Array<T> out) {
  const size_t count = size_t(rows.size()), dim = projection.dim();
  check_rows(rows, count, projection.words(), false);
  require(size_t(out.size()) == count * dim, "out has the wrong size");
  T* data = out.mutable_data();
  const py::gil_scoped_release unlocked;
  for (size_t i = 0; i < count; ++i) projection.project(size_t(rows.data()[i]), data + i * dim);
}

Array<bool> have_direction(const cpu::Projection& projection, const Array<int64_t>& rows) {
  check_rows(rows, size_t(rows.size()), projection.words(), false);
  Array<bool> found(rows.size());
  std::transform(rows.data(), rows.data() + rows.size(), found.mutable_data(),
                 [&](int64_t row) { return projection.has_direction(size_t(row)); });
  return found;
}

void bind_projection(py::module_& module) {
  const auto create = [](const Array<float>& matrix, size_t dim, uint64_t seed) {
    require(matrix.ndim() == 2, "the matrix must have two axes");
    require(dim >= 2 && dim <= kMaxDim, "dim is out of range");
    return cpu::Projection(matrix.data(), size_t(matrix.shape(0)), size_t(matrix.shape(1)), dim,
                           seed);
  };
  using SelfKeepsMatrix = py::keep_alive<1, 2>;
  py::class_<cpu::Projection>(module, "Projection")
      .def(py::init(create), "matrix"_a.noconvert(), "dim"_a, "seed"_a, SelfKeepsMatrix())
      .def("have_direction", &have_direction, "rows"_a)
      .def("project", &project<float>, "rows"_a, "out"_a.noconvert())
      .def("project", &project<double>, "rows"_a, "out"_a.noconvert());
}

template <class T>
void label_vectors(const Settings& settings, const std::vector<std::string>& labels, Array<T> out) {
  require(size_t(out.size()) == labels.size() * settings.dim, "out has the wrong size");
  T* data = out.mutable_data();
  for (const std::string& label : labels) {
    cpu::label_vector(settings, key_of(settings, label, label_hash(label)), data);
    data += settings.dim;
  }
}

}  // namespace

void bind_differentiable(py::module_& module) {
  py::class_<Recording>(module, "Recording")
      .def(py::init([](bool labels, bool words, bool terms) {
             return Recording{{labels, words, terms}};
           }),
           py::kw_only(), "labels"_a, "words"_a, "terms"_a)
      .def_readonly("rows", &Recording::rows);
  bind_projection(module);
  module.def("weighted_rows", &weighted_rows<float>, "terms"_a.noconvert());
  module.def("weighted_rows", &weighted_rows<double>, "terms"_a.noconvert());
  bind_passes<float>(module, "Differentiable32");
  bind_passes<double>(module, "Differentiable64");
  module.def("label_vectors", &label_vectors<float>, "settings"_a, "labels"_a, "out"_a.noconvert());
  module.def("label_vectors", &label_vectors<double>, "settings"_a, "labels"_a,
             "out"_a.noconvert());
  module.def("coordinate_shuffle", [](size_t dim, uint64_t seed, bool right) {
    require(dim >= 2 && dim <= kMaxDim, "dim is out of range");
    return to_array(coordinate_shuffle(dim, seed, right ? kRight : kLeft));
  });
}

}  // namespace dtk::python
