// The native readers of brackets, CoNLL and delimited text. They run without the GIL.
#include "common.hpp"
#include "reading/asides.hpp"
#include "reading/bracket_file.hpp"
#include "reading/centring.hpp"
#include "reading/conll.hpp"
#include "reading/delimited.hpp"
#include "reading/dependencies.hpp"
#include "reading/notation.hpp"
#include "reading/scan.hpp"
#include "reading/small_files.hpp"

namespace dtk::python {
namespace {

using WithoutGil = py::call_guard<py::gil_scoped_release>;

py::list cells_of(const Cells& cells, size_t row) {
  py::list list(cells.width(row));
  for (size_t column = 0; column < cells.width(row); ++column) {
    list[column] = cells.cell(row, column);
  }
  return list;
}

void bind_piece(py::module_& module) {
  py::class_<Cells>(module, "Cells")
      .def("__len__", &Cells::rows)
      .def("rows", [](const Cells& self) {
        py::list rows(self.rows());
        for (size_t row = 0; row < self.rows(); ++row) rows[row] = cells_of(self, row);
        return rows;
      });
  py::class_<Piece>(module, "Piece")
      .def("take_forest", [](Piece& self) { return std::exchange(self.forest, {}); })
      .def("take_cells", [](Piece& self) { return std::exchange(self.cells, {}); })
      .def_readonly("doubts", &Piece::doubts)
      .def_readonly("fatal", &Piece::fatal)
      .def_property_readonly("bad_rows", [](const Piece& self) {
        std::vector<std::pair<size_t, Fault>> rows;
        for (const auto& bad : self.bad_rows) rows.emplace_back(bad.row, bad.fault);
        return rows;
      });
}

void bind_brackets(py::module_& module) {
  py::enum_<Ending>(module, "Ending")
      .value("anywhere", Ending::kAnywhere)
      .value("at_cut", Ending::kAtCut)
      .value("of_file", Ending::kOfFile);

  py::class_<Layout>(module, "Layout")
      .def_readonly("title_lines", &Layout::title_lines)
      .def_readonly("asides", &Layout::asides)
      .def_readonly("first_gap", &Layout::first_gap)
      .def_property_readonly("may_lack_a_row", &Layout::may_lack_a_row);

  using Guess = BracketFile::Guess;
  py::class_<Guess>(module, "Guess");
  module.def("guess_brackets", &BracketFile::guess, WithoutGil());
  const auto feed = [](BracketFile& self, std::string_view text, Ending ending, Guess* guess) {
    return self.feed(text, ending, guess ? std::optional(std::move(*guess)) : std::nullopt);
  };
  py::class_<BracketFile>(module, "BracketFile")
      .def(py::init<std::string, bool, bool>(), "source"_a, "unlabelled"_a, "recover"_a)
      .def("feed", feed, "text"_a, "ending"_a, "guess"_a = nullptr, WithoutGil())
      .def_property_readonly("layout", [](const BracketFile& self) { return self.layout(); });

  py::class_<SmallFiles>(module, "SmallFiles", py::buffer_protocol())
      .def_buffer([](SmallFiles& self) {
        return py::buffer_info(reinterpret_cast<const uint8_t*>(self.text.data()),
                               py::ssize_t(self.text.size()));
      })
      .def("take_forest", [](SmallFiles& self) { return std::exchange(self.piece.forest, {}); })
      .def_readonly("rows", &SmallFiles::rows)
      .def_readonly("has_asides", &SmallFiles::has_asides)
      .def_property_readonly("unusual",
                             [](const SmallFiles& self) { return py::bytes(self.scan.unusual); });
  const auto read_files = [](const std::vector<Path>& paths, const std::vector<size_t>& sizes,
                             const std::vector<std::string>& sources, bool unlabelled,
                             bool keeps_text) {
    return read_small_files({paths.begin(), paths.end()}, sizes, sources, unlabelled, keeps_text);
  };
  module.def("read_small_files", read_files, WithoutGil());

  py::class_<FlatParses>(module, "FlatParses")
      .def(py::init<bool>(), "is_file"_a)
      .def("find", [](FlatParses& self, const Forest& forest) { return self.find(forest); });

  module.def("is_failure_mark", &is_failure_mark);
  module.def("scores_and_tags", &scores_and_tags);
  module.def("foreign_notation", [](const Forest& forest, std::string_view text, bool unlabelled) {
    require(forest.rows() > 0, "the forest has no rows");
    return foreign_notation(forest, text, unlabelled);
  });
}

void bind_dependencies(py::module_& module) {
  const auto read = [](std::string_view text, uint64_t first_line, bool last, std::string source,
                       std::string columns, bool recover, bool centred) {
    auto result = read_conll(text, first_line, last, {source, columns, recover, centred});
    return std::tuple(std::move(result.piece), result.bytes_read, result.columns);
  };
  module.def("read_conll", read, "text"_a, "first_line"_a, "last"_a, "source"_a, "columns"_a,
             "recover"_a, "centred"_a, WithoutGil());

  using Fields = std::tuple<std::string, std::string, size_t, std::string>;
  module.def("add_dependencies",
             [](Forest& forest, const std::vector<Fields>& fields, bool centred) {
               std::vector<Word> words;
               for (const auto& [form, tag, head, relation] : fields) {
                 words.push_back({form, tag, head, relation});
               }
               const Origin origin{forest.sources.intern(""), 0};
               const auto fault = DependencyTree(centred).add(words, origin, forest);
               return fault ? std::optional(std::pair(fault->word, fault->cause)) : std::nullopt;
             });

  module.def("centre_rows", [](Forest& forest, size_t first_row) {
    require(first_row <= forest.rows(), "the forest has no such row");
    return centre_rows(forest, first_row);
  });
}

void bind_tables(py::module_& module) {
  const auto list_rows = [](const TableRows& self) {
    py::list rows(self.places.size());
    for (size_t row = 0; row < self.places.size(); ++row) {
      const auto [line, lines_spanned, badly_quoted] = self.places[row];
      rows[row] = py::make_tuple(line, cells_of(self.cells, row), badly_quoted, lines_spanned);
    }
    return rows;
  };
  py::class_<TableRows>(module, "TableRows")
      .def_readonly("bytes_read", &TableRows::bytes_read)
      .def("rows", list_rows);
  py::class_<Dialect>(module, "Dialect")
      .def(py::init<char, size_t, ptrdiff_t>(), "separator"_a, "width"_a, "tree_column"_a)
      .def_readonly_static("NO_COLUMN", &Dialect::kNoColumn)
      .def_readonly_static("ANY_COLUMN", &Dialect::kAnyColumn);
  module.def("split_rows", &split_rows, "text"_a, "first_line"_a, "last"_a, "dialect"_a,
             WithoutGil());
  module.def("read_plain_trees", &read_plain_trees, "rows"_a, "dialect"_a, "source"_a, "combine"_a,
             "unlabelled"_a, WithoutGil());
}

}  // namespace

void bind_readers(py::module_& module) {
  module.def("scan", [](std::string_view text) {
    Scan scan;
    {
      const py::gil_scoped_release unlocked;
      scan.add(text);
    }
    return py::make_tuple(scan.line_feeds, py::bytes(scan.unusual));
  });
  bind_piece(module);
  bind_brackets(module);
  bind_dependencies(module);
  bind_tables(module);
}

}  // namespace dtk::python
