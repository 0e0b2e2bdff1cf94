// Walks a tree of py-tree-sitter, which has no C API, through its public TreeCursor.
#include "reading/syntax.hpp"

#include <unordered_map>
#include <unordered_set>

#include "common.hpp"

namespace dtk::python {
namespace {

constexpr uint32_t kNodesBetweenSignals = 1 << 16;

py::object owned(PyObject* result) {
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

// A method with no arguments, looked up once for its class. One that is native is called directly.
class Method {
 public:
  Method(py::handle instance, const char* name)
      : method_(py::type::handle_of(instance).attr(name)) {
    if (!Py_IS_TYPE(method_.ptr(), &PyMethodDescr_Type)) return;
    const PyMethodDef* native = reinterpret_cast<PyMethodDescrObject*>(method_.ptr())->d_method;
    if (native->ml_flags == METH_NOARGS) native_ = native->ml_meth;
  }

  bool operator()(py::handle self) const {
    return owned(native_ ? native_(self.ptr(), nullptr)
                         : PyObject_CallOneArg(method_.ptr(), self.ptr()))
               .ptr() == Py_True;
  }

 private:
  py::object method_;
  PyCFunction native_ = nullptr;
};

// A property, likewise.
class Property {
 public:
  Property(py::handle instance, const char* name) : name_(name), type_(Py_TYPE(instance.ptr())) {
    const py::object property = py::type::handle_of(instance).attr(name);
    if (!Py_IS_TYPE(property.ptr(), &PyGetSetDescr_Type)) return;
    native_ = reinterpret_cast<PyGetSetDescrObject*>(property.ptr())->d_getset;
  }

  py::object of(py::handle self) const {
    if (!native_ || !Py_IS_TYPE(self.ptr(), type_)) return self.attr(name_);
    return owned(native_->get(self.ptr(), native_->closure));
  }
  uint32_t number_of(py::handle self) const {
    const long number = PyLong_AsLong(of(self).ptr());
    if (number == -1) throw py::error_already_set();
    return uint32_t(number);
  }

 private:
  const char* name_;
  PyTypeObject* type_;
  const PyGetSetDef* native_ = nullptr;
};

// A Syntax, with the text that it points into, and the nodes that the caller asked for.
struct Walk {
  py::bytes text;
  Syntax syntax;
  py::list marks;
};

using Roles = std::unordered_map<std::string, Role>;

// `text` is that from byte `offset` on. The root is marked, and each node of a `marked` type.
Walk walk(const py::object& root, const py::bytes& text, uint32_t offset, const Roles& roles,
          const std::unordered_set<std::string>& marked) {
  const py::object cursor = root.attr("walk")();
  const Method down(cursor, "goto_first_child"), next(cursor, "goto_next_sibling"),
      up(cursor, "goto_parent");
  const Property node_at(cursor, "node"), kind_id(root, "kind_id"), start_byte(root, "start_byte"),
      end_byte(root, "end_byte"), is_missing(root, "is_missing");
  Walk found{text, Syntax(std::string_view(text)), py::list()};
  Syntax& syntax = found.syntax;

  struct Known {
    uint32_t kind = UINT32_MAX;
    bool is_marked = false;
  };
  std::vector<Known> kinds;
  const auto kind_of = [&](const py::object& node) {
    const uint16_t slot = uint16_t(kind_id.number_of(node) + 2);  // errors have the highest ids
    if (slot >= kinds.size()) kinds.resize(slot + 1);
    if (kinds[slot].kind == UINT32_MAX) {
      const auto type = node.attr("type").cast<std::string>();
      const bool is_named = node.attr("is_named").cast<bool>();
      const auto role = is_named ? roles.find(type) : roles.end();
      const Role usual = type.empty() ? Role::kComment : Role::kCode;  // Go's end of file has none
      kinds[slot] = {syntax.add_kind({type, is_named, role == roles.end() ? usual : role->second}),
                     is_named && marked.count(type)};
    }
    return kinds[slot];
  };

  struct Mark {
    py::object node;
    size_t depth;
    Syntax::Subtree subtree;
  };
  std::vector<Mark> marks;
  std::vector<size_t> open_marks;
  size_t depth = 0;
  const auto close = [&](bool was_supplied) {
    const Syntax::Subtree subtree = syntax.close(was_supplied);
    if (Mark& mark = marks[open_marks.back()]; mark.depth == depth) {
      mark.subtree = subtree;
      open_marks.pop_back();
    }
  };

  for (uint32_t visited = 1; visited == 1 || depth; ++visited) {
    if (visited % kNodesBetweenSignals == 0 && PyErr_CheckSignals()) throw py::error_already_set();
    const py::object node = node_at.of(cursor);
    const auto [kind, is_marked] = kind_of(node);
    const uint32_t start = start_byte.number_of(node), end = end_byte.number_of(node);
    syntax.open(kind, start - offset, end - offset);
    if (is_marked || !depth) {
      open_marks.push_back(marks.size());
      marks.push_back({node, depth, {}});
    }
    if (syntax.kind(kind).role != Role::kComment && down(cursor)) {
      ++depth;
      continue;
    }
    close(start == end && is_missing.of(node).ptr() == Py_True);
    while (depth && !next(cursor)) {
      up(cursor);
      --depth;
      close(false);
    }
  }
  for (const auto& [node, _, subtree] : marks) {
    found.marks.append(
        py::make_tuple(node, subtree.first, subtree.nodes, subtree.tokens, subtree.end_byte));
  }
  return found;
}

void add_rows(const Walk& walk, Forest& forest, const std::string& source,
              const std::vector<uint32_t>& firsts, const std::vector<uint64_t>& lines) {
  std::vector<Origin> origins;
  for (uint64_t line : lines) origins.push_back({forest.sources.intern(source), line});
  walk.syntax.add_rows(forest, firsts, origins);
}

// A pickle holds brackets, which take as long to print and read again as a walk does.
py::tuple pack_forest(const Forest& forest) {
  const auto joined = [](const Vocabulary& vocabulary) {
    std::string text;
    for (uint32_t id = 0; id < vocabulary.size(); ++id) text.append(vocabulary[id]) += '\0';
    return py::bytes(text);
  };
  std::vector<uint64_t> rows;
  for (size_t r = 0; r < forest.rows(); ++r) {
    rows.insert(rows.end(),
                {forest.starts[r + 1], forest.origins[r].source, forest.origins[r].line});
  }
  return py::make_tuple(joined(forest.vocabulary), joined(forest.sources), to_array(forest.labels),
                        to_array(forest.sizes), to_array(rows));
}

using Packed = std::tuple<std::string_view, std::string_view, Array<uint32_t>, Array<uint32_t>,
                          Array<uint64_t>>;

Forest unpack_forest(const Packed& packed) {
  const auto& [vocabulary, sources, labels, sizes, rows] = packed;
  const auto split = [](std::string_view text, Vocabulary& into) {
    for (size_t at = 0, end; (end = text.find('\0', at)) != text.npos; at = end + 1) {
      into.intern(text.substr(at, end - at));
    }
  };
  const py::gil_scoped_release unlocked;
  Forest forest;
  split(vocabulary, forest.vocabulary);
  split(sources, forest.sources);
  forest.labels.assign(labels.data(), labels.data() + labels.size());
  forest.sizes.assign(sizes.data(), sizes.data() + sizes.size());
  for (const uint64_t* row = rows.data(); row < rows.data() + rows.size(); row += 3) {
    forest.starts.push_back(row[0]);
    forest.origins.push_back({uint32_t(row[1]), row[2]});
  }
  return forest;
}

}  // namespace

void bind_syntax(py::module_& module) {
  module.def("pack_forest", &pack_forest);
  module.def("unpack_forest", &unpack_forest);
  py::enum_<Role>(module, "Role")
      .value("comment", Role::kComment)
      .value("rest_of_line", Role::kRestOfLine)
      .value("string", Role::kString)
      .value("interpolation", Role::kInterpolation)
      .value("statement", Role::kStatement)
      .value("block", Role::kBlock);
  py::class_<Walk>(module, "Syntax")
      .def(py::init(&walk))
      .def_readonly("marks", &Walk::marks)
      .def("gather",
           [](Walk& self, uint32_t first, uint32_t end) {
             const Syntax::Subtree found = self.syntax.gather(first, end);
             return std::tuple(found.first, found.nodes, found.tokens);
           })
      .def("add_rows", &add_rows, py::call_guard<py::gil_scoped_release>());
}

}  // namespace dtk::python
