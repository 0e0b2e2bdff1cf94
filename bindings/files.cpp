// Files. The calls to the system run without the GIL.
#include "files.hpp"

#include "common.hpp"

namespace dtk::python {

void bind_files(py::module_& module) {
  module.def("file_sizes", [](const std::vector<Path>& paths, size_t threads) {
    const std::vector<std::string> names(paths.begin(), paths.end());
    const py::gil_scoped_release unlocked;
    return file_sizes(names, interruptible(threads));
  });
  module.def("move_tail", &move_tail, py::call_guard<py::gil_scoped_release>());
  module.def("joined_crc", &joined_crc);
}

}  // namespace dtk::python
