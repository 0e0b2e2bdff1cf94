// libFuzzer's target for the bracket readers. Beyond not crashing, any bytes must read the same
// whole, in pieces and in stretches, and every row must print and read back as itself.
#include <string>
#include <string_view>

#include "bracket_file.hpp"
#include "check.hpp"
#include "hash.hpp"
#include "prune.hpp"

namespace {

using namespace dtk;

void check_rows(const Forest& forest) {
  for (size_t r = 0; r < forest.rows(); ++r) {
    const std::string printed = forest.print(r);
    Forest again;
    CHECK(!add_example(again, printed, {0, 0}, Combine::kSum, false));
    CHECK(again.row(0).nodes == forest.row(r).nodes && again.print(0) == printed);
  }
}

void check_pruning(const Forest& forest, bool drop_words) {
  Pruning pruning{{}, {}, drop_words};
  for (uint32_t id = 0; id < forest.vocabulary.size(); ++id) {
    pruning.words.emplace_back(forest.vocabulary[id]);
    pruning.inner.emplace_back();
    if (kermit_label_seed(forest.vocabulary[id]) % 3) pruning.inner.back() = pruning.words.back();
  }
  const Forest pruned = prune(forest, pruning);
  CHECK(pruned.rows() == forest.rows());
  check_rows(pruned);
}

// Cuts at the first place from `step` bytes on, or with `at_brackets` where the guess may hold.
BracketFile::Piece feed(BracketFile& file, std::string_view& text, size_t step, bool at_brackets) {
  const size_t line_break = at_brackets ? text.find("\n(", step - 1) : text.npos;
  const std::string_view part = text.substr(0, line_break < 2 * step ? line_break + 1 : step);
  text.remove_prefix(part.size());
  if (!at_brackets) return file.feed(part, text.empty());
  Stretch stretch(file, std::string(part),
                  text.empty()            ? Ending::kOfFile
                  : line_break < 2 * step ? Ending::kBeforeBracket
                                          : Ending::kAnywhere);
  stretch.make_guess();
  return file.feed(std::move(stretch));
}

// All that a reading gives, as text to compare.
std::string read(std::string_view text, size_t step, bool at_brackets, bool unlabelled,
                 bool recover) {
  BracketFile file("", unlabelled, recover);
  std::string rows, faults;
  for (;;) {
    const auto piece = feed(file, text, step, at_brackets);
    if (piece.fatal) return std::to_string(piece.fatal->line) + piece.fatal->cause;
    check_rows(piece.forest);
    for (size_t r = 0; r < piece.forest.rows(); ++r) {
      rows += std::to_string(piece.forest.origins[r].line) + piece.forest.print(r);
    }
    for (const auto& bad : piece.bad_rows)
      faults += std::to_string(bad.fault.line) + bad.fault.cause;
    if (text.empty()) {
      return rows + faults + std::to_string(file.title_lines()) + " " +
             std::to_string(file.suspect_line());
    }
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  const std::string_view text(reinterpret_cast<const char*>(data) + 1, size - 1);
  const bool unlabelled = data[0] & 1, recover = data[0] & 2;
  const std::string whole = read(text, size, false, unlabelled, recover);
  for (bool at_brackets : {false, true}) {
    CHECK(read(text, 1 + data[0] / 16, at_brackets, unlabelled, recover) == whole);
  }

  Forest forest;
  const bool failed =
      bool(add_example(forest, text, {0, 0}, Combine((data[0] / 4) % 3), unlabelled));
  CHECK(forest.rows() == !failed && forest.labels.size() == forest.starts.back());
  check_rows(forest);
  check_pruning(forest, recover);
  return 0;
}
