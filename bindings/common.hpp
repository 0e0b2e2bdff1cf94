#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>

#include "brackets.hpp"
#include "differentiable.hpp"
#include "errors.hpp"
#include "reliability.hpp"

// Python's Weights crosses by the names of its fields, so their order cannot go wrong.
template <>
struct pybind11::detail::type_caster<dtk::Weights> {
  PYBIND11_TYPE_CASTER(dtk::Weights, const_name("Weights"));

  bool load(handle weights, bool) {
    if (!hasattr(weights, "node")) return false;
    value.node = weights.attr("node").cast<double>();
    value.stop = weights.attr("stop").cast<double>();
    value.word = weights.attr("word").cast<double>();
    value.lone = weights.attr("lone").cast<double>();
    value.scale = weights.attr("scale").cast<double>();
    value.gap = weights.attr("gap").cast<double>();
    return true;
  }
};

// A fault reaches Python as its line and its cause.
template <>
struct pybind11::detail::type_caster<dtk::Fault> {
  PYBIND11_TYPE_CASTER(dtk::Fault, const_name("tuple[int, str]"));

  static handle cast(const dtk::Fault& fault, return_value_policy, handle) {
    return pybind11::make_tuple(fault.line, fault.cause).release();
  }
};

namespace dtk::python {
struct Path : std::string {};
}  // namespace dtk::python

// A file's name crosses as os.fsencode gives it, so it need not be valid Unicode.
template <>
struct pybind11::detail::type_caster<dtk::python::Path> {
  PYBIND11_TYPE_CASTER(dtk::python::Path, const_name("str"));

  bool load(handle name, bool) {
    PyObject* encoded = nullptr;
    if (!PyUnicode_FSConverter(name.ptr(), &encoded)) throw error_already_set();
    value = {std::string(reinterpret_steal<bytes>(encoded))};
    return true;
  }
};

namespace dtk::python {

namespace py = pybind11;
using namespace py::literals;

template <class T>
using Array = py::array_t<T, py::array::c_style>;

// A job that Ctrl-C stops. Run it with the GIL released.
inline Job interruptible(size_t threads) {
  return {threads, [] {
            const py::gil_scoped_acquire gil;
            if (PyErr_CheckSignals() != 0) throw py::error_already_set();
          }};
}

// Each module that can throw an InputError calls this once.
inline void translate_input_errors() {
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const InputError& error) {
      // The message may quote an environment variable, which need not be UTF-8.
      const py::object message = py::bytes(error.what()).attr("decode")("utf-8", "replace");
      py::set_error(py::module_::import("dtk").attr("InputError"), message);
    }
  });
}

inline void require(bool holds, const char* message) {
  if (!holds) throw py::value_error(message);
}

template <class T>
Array<T> to_array(const std::vector<T>& values) {
  return Array<T>(py::ssize_t(values.size()), values.data());
}

template <class Item, class T>
Array<T> field_of(const std::vector<Item>& items, T Item::* field) {
  Array<T> array{py::ssize_t(items.size())};
  std::transform(items.begin(), items.end(), array.mutable_data(), std::mem_fn(field));
  return array;
}

inline std::vector<std::pair<size_t, double>> to_pairs(const std::vector<RowOutOfRange>& failures) {
  std::vector<std::pair<size_t, double>> pairs;
  for (const auto& bad : failures) pairs.emplace_back(bad.row, bad.log10_norm);
  return pairs;
}

// Gives each row the fields of Python's Unreliable.
inline auto as_tuples(const std::vector<UnreliableRow>& rows) {
  std::vector<std::tuple<size_t, const char*, double>> tuples;
  for (const auto& [row, flaw, amount] : rows) tuples.emplace_back(row, name_of(flaw), amount);
  return tuples;
}

// An array of shape (rows, 2), or null if there is none.
inline RowMeasure* as_measures(std::optional<Array<double>>& array, const Forest& forest) {
  if (!array) return nullptr;
  require(array->ndim() == 2 && size_t(array->shape(0)) == forest.rows() && array->shape(1) == 2,
          "measures has the wrong shape");
  return reinterpret_cast<RowMeasure*>(array->mutable_data());
}

// There are `count` of them, and each is a row of the table, or kNoRow if that is allowed.
inline void check_rows(const Array<int64_t>& rows, size_t count, size_t table_rows,
                       bool allows_none = true) {
  const auto exists = [&](int64_t row) {
    return (allows_none && row == kNoRow) || size_t(row) < table_rows;
  };
  require(size_t(rows.size()) == count && std::all_of(rows.data(), rows.data() + count, exists),
          "the rows do not match the table");
}

void bind_files(py::module_& module);
void bind_forests(py::module_& module);
void bind_readers(py::module_& module);
void bind_syntax(py::module_& module);
void bind_differentiable(py::module_& module);
void bind_exact_kernel(py::module_& module);
void bind_find(py::module_& module);
void bind_join(py::module_& module);
void bind_sparse(py::module_& module);

}  // namespace dtk::python
