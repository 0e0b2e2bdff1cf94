// dtk._cuda, the CUDA back end. dtk/_cuda.pyi describes it.
#include <cufft.h>

#include <array>

#include "cuda/engine.hpp"
#include "cuda/fft_plans.hpp"
#include "cuda/kernels.hpp"
#include "dlpack.hpp"

namespace dtk::python {
namespace {

// A table of vectors, and the row of it for each label or node.
using Table = std::optional<std::pair<py::object, Array<int64_t>>>;
using PretrainedTable = std::optional<std::pair<Array<float>, Array<int64_t>>>;

cuda::Pretrained to_pretrained(const Array<float>& vectors) {
  require(vectors.ndim() == 2 && vectors.shape(1) > 0, "the word vectors are not a matrix");
  return {vectors.data(), size_t(vectors.shape(0)), size_t(vectors.shape(1))};
}

cuda::Call call_on(uintptr_t stream, size_t threads) {
  return {interruptible(threads), reinterpret_cast<cudaStream_t>(stream)};
}

template <class T>
class Passes {
 public:
  Passes(const Settings& settings, int device, size_t budget_bytes)
      : dim_(settings.dim), device_(device), engine_(settings, device, budget_bytes) {}

  auto forward(const Forest& forest, const Weights& weights, const Table& labels,
               const Table& words, size_t threads, uintptr_t stream, const py::object& out,
               const PretrainedTable& pretrained, std::optional<Array<double>> measures) {
    Inputs inputs = read(forest, weights, labels, words);
    cuda::Pretrained to_project;
    if (pretrained) {
      require(!words, "there are both words and pretrained words");
      to_project = to_pretrained(pretrained->first);
      check_rows(pretrained->second, forest.labels.size(), to_project.count);
      inputs.supplied.word_rows = pretrained->second.data();
    }
    const Borrowed<T> vectors = anywhere(out);
    require(vectors.size == forest.rows() * dim_, "out has the wrong size");
    const cuda::Destination<T> destination{vectors.data, on_host(out),
                                           as_measures(measures, forest)};
    const py::gil_scoped_release unlocked;
    return to_pairs(engine_.forward(forest, inputs.supplied, to_project, call_on(stream, threads),
                                    destination));
  }

  std::vector<bool> project(const Array<float>& vectors, uintptr_t stream, const py::object& out) {
    const cuda::Pretrained words = to_pretrained(vectors);
    const Borrowed<T> table = borrow<T>(out, device_);
    require(table.size == words.count * dim_, "out has the wrong size");
    const py::gil_scoped_release unlocked;
    return engine_.project(words, call_on(stream, 1), table.data);
  }

  auto backward(const Forest& forest, const Weights& weights, const Table& labels,
                const Table& words, size_t threads, uintptr_t stream, const py::object& directions,
                const py::object& of_labels, const py::object& of_words, bool wants_terms) {
    const Inputs inputs = read(forest, weights, labels, words);
    const auto sized = [&](const py::object& capsule, size_t size) -> T* {
      if (capsule.is_none()) return nullptr;
      const Borrowed<T> array = borrow<T>(capsule, device_);
      require(array.size == size, "a gradient has the wrong size");
      return array.data;
    };
    require(!directions.is_none(), "there are no directions");
    const T* along = sized(directions, forest.rows() * dim_);
    Terms sum{};
    const Gradients<T> gradients{sized(of_labels, inputs.labels), sized(of_words, inputs.words),
                                 wants_terms ? &sum : nullptr};
    const py::gil_scoped_release unlocked;
    const bool finite =
        engine_.backward(forest, inputs.supplied, along, call_on(stream, threads), gradients);
    return std::pair(finite, std::array{sum.node, sum.stop, sum.word, sum.lone});
  }

  auto bind(const py::object& u, const Array<int64_t>& u_rows, const py::object& v,
            const Array<int64_t>& v_rows, uintptr_t stream, const py::object& out) {
    const auto left = borrow<T>(u, device_), right = borrow<T>(v, device_);
    const auto products = borrow<T>(out, device_);
    const size_t count = products.size / dim_;
    check_rows(u_rows, count, left.size / dim_, false);
    check_rows(v_rows, count, right.size / dim_, false);
    const py::gil_scoped_release unlocked;
    return to_pairs(engine_.bind(left.data, u_rows.data(), right.data, v_rows.data(), count,
                                 call_on(stream, 1), products.data));
  }

  size_t planned_rows() const { return engine_.planned_rows(); }

 private:
  struct Inputs {
    Supplied<T> supplied;
    size_t labels = 0, words = 0;  // their sizes
  };

  static bool on_host(const py::object& array) { return !PyCapsule_CheckExact(array.ptr()); }

  Borrowed<T> anywhere(const py::object& object) const {
    if (!on_host(object)) return borrow<T>(object, device_);
    require(Array<T>::check_(object), "an array has the wrong dtype or layout");
    auto array = py::reinterpret_borrow<Array<T>>(object);
    return {array.mutable_data(), size_t(array.size())};
  }

  Inputs read(const Forest& forest, const Weights& weights, const Table& labels,
              const Table& words) const {
    Inputs inputs{{weights}};
    if (labels) {
      const Borrowed<T> table = borrow<T>(labels->first, device_);
      check_rows(labels->second, forest.vocabulary.size(), table.size / dim_);
      inputs.supplied.labels = table.data;
      inputs.supplied.label_rows = labels->second.data();
      inputs.labels = table.size;
    }
    if (words) {
      const Borrowed<T> table = borrow<T>(words->first, device_);
      check_rows(words->second, forest.labels.size(), table.size / dim_);
      inputs.supplied.words = table.data;
      inputs.supplied.word_rows = words->second.data();
      inputs.words = table.size;
    }
    return inputs;
  }

  size_t dim_;
  int device_;
  cuda::Engine<T> engine_;
};

template <class T>
void bind_passes(py::module_& module, const char* name) {
  py::class_<Passes<T>>(module, name)
      .def(py::init<const Settings&, int, size_t>())
      .def("forward", &Passes<T>::forward, "forest"_a, py::kw_only(), "weights"_a, "labels"_a,
           "words"_a, "threads"_a, "stream"_a, "out"_a, "pretrained"_a = py::none(),
           "measures"_a.noconvert() = py::none())
      .def("project", &Passes<T>::project)
      .def("backward", &Passes<T>::backward, "forest"_a, py::kw_only(), "weights"_a, "labels"_a,
           "words"_a, "threads"_a, "stream"_a, "directions"_a, "of_labels"_a, "of_words"_a,
           "wants_terms"_a)
      .def("bind", &Passes<T>::bind)
      .def("planned_rows", &Passes<T>::planned_rows);
}

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

int device_count() {
  int driver = 0, count = 0;
  cuda::check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  if (driver == 0) throw cuda::Error("no NVIDIA driver is installed");
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    throw cuda::Error("the NVIDIA driver is for CUDA " + version_text(driver) +
                      ", and dtk was built for " + version_text(CUDART_VERSION));
  }
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
    throw cuda::Error("the NVIDIA driver sees no device");
  }
  cuda::check(status, "starting CUDA");
  return count;
}

cudaDeviceProp properties_of(int device) {
  cudaDeviceProp properties{};
  cuda::check(cudaGetDeviceProperties(&properties, device), "cudaGetDeviceProperties");
  return properties;
}

std::string device_name(int device) {
  const cudaDeviceProp properties = properties_of(device);
  return std::string(properties.name) + ", " + std::to_string(properties.totalGlobalMem >> 20) +
         " MB";
}

int architecture(int device) {
  const cudaDeviceProp properties = properties_of(device);
  return 10 * properties.major + properties.minor;
}

std::string versions() {
  int cufft = 0;
  cuda::check(cufftGetVersion(&cufft), "cufftGetVersion");
  return "CUDA " + version_text(CUDART_VERSION) + " and cuFFT " + std::to_string(cufft);
}

}  // namespace

PYBIND11_MODULE(_cuda, module) {
  py::module_::import("dtk._core");  // which binds Forest and Settings
  translate_input_errors();
  py::register_exception<cuda::Error>(module, "Error", PyExc_OSError);
  py::register_exception<cuda::OutOfMemory>(module, "OutOfMemory", PyExc_MemoryError);
  bind_passes<float>(module, "Passes32");
  bind_passes<double>(module, "Passes64");
  module.def("device_count", &device_count);
  module.def("current_device", &cuda::current_device);
  module.def("device_name", &device_name);
  module.def("architecture", &architecture);
  module.def("oldest_architecture", &cuda::oldest_architecture);
  module.def("versions", &versions);
}

}  // namespace dtk::python
