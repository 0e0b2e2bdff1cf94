// Forests.
#include <algorithm>

#include "brackets.hpp"
#include "common.hpp"
#include "forest.hpp"
#include "prune.hpp"

namespace dtk::python {
namespace {

size_t checked(const Forest& forest, size_t row) {
  if (row >= forest.rows()) throw py::index_error("row out of range");
  return row;
}

std::vector<std::string_view> strings(const Vocabulary& vocabulary) {
  std::vector<std::string_view> all(vocabulary.size());
  for (uint32_t id = 0; id < all.size(); ++id) all[id] = vocabulary[id];
  return all;
}

std::string labels_that_may_compose(const Forest& forest) {
  std::string text;
  for (uint32_t id : forest.vocabulary.may_compose()) text.append(forest.vocabulary[id]) += ' ';
  return text;
}

// It goes through the shorter of the two, since a layer does this for each batch.
Array<int64_t> label_rows(const Forest& forest, const py::dict& rows) {
  const Vocabulary& labels = forest.vocabulary;
  std::vector<int64_t> found(labels.size(), kNoRow);
  if (rows.size() < labels.size()) {
    for (const auto [label, row] : rows) {
      if (const auto id = labels.find(label.cast<std::string_view>()))
        found[*id] = row.cast<int64_t>();
    }
  } else {
    for (uint32_t id = 0; id < labels.size(); ++id) {
      const py::str label(labels[id]);
      if (rows.contains(label)) found[id] = rows[label].cast<int64_t>();
    }
  }
  return to_array(found);
}

template <class Test>
std::vector<size_t> rows_where(const Forest& forest, Test test) {
  std::vector<size_t> rows;
  for (size_t r = 0; r < forest.rows(); ++r) {
    if (test(r)) rows.push_back(r);
  }
  return rows;
}

// A pickle holds brackets, so that it does not depend on the layout in memory. If any row is
// centred or has a word order, the marks follow as a fifth item and the word orders as a seventh.
// The sixth is unused. Old pickles list there the rows whose arcs cross, but not their order.
using ForestState =
    std::tuple<std::string, std::vector<std::string>, std::vector<uint32_t>, std::vector<uint64_t>>;

py::tuple save(const Forest& forest) {
  ForestState state;
  auto& [text, sources, source_ids, lines] = state;
  for (std::string_view source : strings(forest.sources)) sources.emplace_back(source);
  for (size_t r = 0; r < forest.rows(); ++r) {
    text += forest.print(r) + '\n';
    source_ids.push_back(forest.origins[r].source);
    lines.push_back(forest.origins[r].line);
  }
  if (forest.marks.empty() && forest.word_orders.empty()) return py::cast(state);
  return py::make_tuple(text, sources, source_ids, lines, to_array(forest.marks), py::list(),
                        forest.word_orders);
}

Forest restore(const py::tuple& state) {
  const auto [text, sources, source_ids, lines] = state[py::slice(0, 4, 1)].cast<ForestState>();
  Forest forest;
  for (size_t r = 0, start = 0; r < lines.size(); ++r) {
    const size_t end = text.find('\n', start);
    const Origin origin{forest.sources.intern(sources.at(source_ids.at(r))), lines[r]};
    const auto row = std::string_view(text).substr(start, end - start);
    require(!add_example(forest, row, origin, Combine::kSum, false), "the pickle is damaged");
    start = end + 1;
  }
  if (state.size() > 4) {
    const auto marks = state[4].cast<Array<int32_t>>();
    forest.marks.assign(marks.data(), marks.data() + marks.size());
    require(forest.marks.empty() || forest.marks.size() == forest.labels.size(),
            "the pickle is damaged");
  }
  if (state.size() > 6) {
    for (const auto& [r, order] : state[6].cast<decltype(forest.word_orders)>()) {
      require(r < forest.rows() && forest.set_word_order(r, order), "the pickle is damaged");
    }
  }
  return forest;
}

std::optional<Array<int32_t>> marks_of(const Forest& forest, size_t row) {
  const int32_t* marks = forest.marks_of(checked(forest, row));
  if (!marks) return std::nullopt;
  return Array<int32_t>(forest.row(row).nodes, marks);
}

// A row that joins its trees has one node more than they, which comes first.
void mark_last_row(Forest& forest, const Array<int32_t>& marks) {
  const size_t last = checked(forest, forest.rows() - 1), given = marks.size();
  const size_t nodes = forest.row(last).nodes;
  require(nodes == given || nodes == given + 1, "the marks do not fit the row");
  forest.word_orders.erase(last);
  forest.marks.resize(forest.starts[last], kUnmarked);
  forest.marks.insert(forest.marks.end(), nodes - given, kNoWord);
  forest.marks.insert(forest.marks.end(), marks.data(), marks.data() + given);
}

WordOrder word_order(const Forest& forest, size_t row) {
  const WordOrder* order = forest.word_order(checked(forest, row));
  return order ? *order : WordOrder();
}

bool set_word_order(Forest& forest, size_t row, const py::object& places) {
  try {
    return forest.set_word_order(checked(forest, row), places.cast<WordOrder>());
  } catch (const py::cast_error&) {  // such as a negative number, or a huge one
    return false;
  }
}

py::tuple words_of(const Forest& forest) {
  std::vector<int64_t> nodes, starts{0};
  for (size_t r = 0; r < forest.rows(); ++r) {
    forest.add_words(r, nodes);
    starts.push_back(int64_t(nodes.size()));
  }
  return py::make_tuple(to_array(nodes), to_array(starts));
}

Forest pruned(const Forest& forest, decltype(Pruning::inner) inner, decltype(Pruning::words) words,
              const std::optional<Array<bool>>& hidden, const ProgramRules* programs) {
  Pruning pruning{std::move(inner), std::move(words), {}, programs};
  if (hidden) {
    require(size_t(hidden->size()) == forest.labels.size(), "the mask does not fit the nodes");
    pruning.hidden.assign(hidden->data(), hidden->data() + hidden->size());
  }
  return prune(forest, pruning);
}

Array<bool> program_rows(const Forest& forest, const ProgramRules& rules) {
  const Programs programs(forest, rules);
  Array<bool> found(py::ssize_t(forest.rows()));
  for (size_t r = 0; r < forest.rows(); ++r) found.mutable_data()[r] = programs.is_program(r);
  return found;
}

}  // namespace

void bind_forests(py::module_& module) {
  py::enum_<Combine>(module, "Combine")
      .value("refuse", Combine::kRefuse)
      .value("join", Combine::kJoin)
      .value("sum", Combine::kSum);

  py::enum_<TokenFate>(module, "TokenFate")
      .value("kept", TokenFate::kKept)
      .value("hidden", TokenFate::kHidden)
      .value("variable", TokenFate::kVariable)
      .value("kept_if_free", TokenFate::kKeptIfFree)
      .value("kept_if_plain", TokenFate::kKeptIfPlain);

  py::class_<ProgramRules>(module, "ProgramRules")
      .def(py::init<decltype(ProgramRules::signs), decltype(ProgramRules::openings),
                    decltype(ProgramRules::tokens), decltype(ProgramRules::keywords)>());

  py::class_<Forest>(module, "Forest")
      .def(py::init<>())
      .def(py::pickle(&save, &restore))
      .def("__len__", &Forest::rows)
      .def("node_count", [](const Forest& self) { return self.labels.size(); })
      .def("node_count", [](const Forest& self, size_t first,
                            size_t end) { return self.starts.at(end) - self.starts.at(first); })
      .def("make_ample_room", &Forest::make_ample_room)
      .def("labels", [](const Forest& self) { return strings(self.vocabulary); })
      .def("labels_that_may_compose", &labels_that_may_compose)
      .def("label_rows", &label_rows)
      .def("print", [](const Forest& self, size_t row) { return self.print(checked(self, row)); })
      .def("origin",
           [](const Forest& self, size_t row) {
             const Origin origin = self.origins[checked(self, row)];
             return std::pair(self.sources[origin.source], origin.line);
           })
      .def("origins",
           [](const Forest& self) {
             std::vector<uint32_t> sources;
             std::vector<uint64_t> lines;
             for (const Origin& origin : self.origins) {
               sources.push_back(origin.source);
               lines.push_back(origin.line);
             }
             return std::tuple(strings(self.sources), sources, lines);
           })
      .def("nodes",
           [](const Forest& self, size_t r) {
             const Row row = self.row(checked(self, r));
             return std::pair(std::vector(row.labels, row.labels + row.nodes),
                              std::vector(row.sizes, row.sizes + row.nodes));
           })
      .def("arrays",
           [](const Forest& self) {
             const std::vector<int64_t> starts(self.starts.begin(), self.starts.end());
             return std::tuple(to_array(self.labels), to_array(self.sizes), to_array(starts));
           })
      .def("marks", &marks_of)
      .def("mark_last_row", &mark_last_row)
      .def("word_order", &word_order)
      .def("set_word_order", &set_word_order)
      .def("words", &words_of)
      .def("tagged_words",
           [](const Forest& self) {
             const TaggedWords found = tagged_words(self);
             return std::pair(to_array(found.words), to_array(found.tags));
           })
      .def("centred_rows",
           [](const Forest& self) {
             return rows_where(self, [&](size_t r) { return self.marks_of(r) != nullptr; });
           })
      .def("rows_without_word_order",
           [](const Forest& self) {
             return rows_where(self, [&](size_t r) { return !self.has_word_order(r); });
           })
      .def("rows_without_fragments",
           [](const Forest& self) {
             return rows_where(self, [&](size_t r) { return !self.has_fragments(r); });
           })
      .def("add",
           [](Forest& self, std::string_view text, std::string_view source, uint64_t line,
              Combine combine, bool unlabelled) {
             const Origin origin{self.sources.intern(source), line};
             return add_example(self, text, origin, combine, unlabelled);
           })
      .def("pruned", &pruned)
      .def("program_rows", &program_rows)
      .def(
          "extend",
          [](Forest& self, const Forest& other, const std::vector<size_t>& rows) {
            require(&self != &other, "a forest cannot extend itself");
            for (size_t row : rows) checked(other, row);
            self.append(other, rows);
          },
          py::call_guard<py::gil_scoped_release>())
      .def(
          "extend",
          [](Forest& self, const Forest& other) {
            require(&self != &other, "a forest cannot extend itself");
            self.append(other);
          },
          py::call_guard<py::gil_scoped_release>());
}

}  // namespace dtk::python
