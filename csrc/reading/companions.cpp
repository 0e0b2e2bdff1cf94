// The part of BracketFile that tells whether a score, or a sentence's tags, go with a tree.
//
// A parser may write such a companion for every tree. It may also write one alone, in place of the
// tree of a sentence that failed. Only the rest of the file tells the two apart. So at the first
// companion, the reader looks ahead and counts how many the trees have. Any more are bad trees.
#include <algorithm>

#include "reading/asides.hpp"
#include "reading/bracket_file.hpp"
#include "reading/text.hpp"

namespace dtk {
namespace {

constexpr size_t kSurveyedBytes = 1 << 16;

bool holds_tree(std::string_view line) {
  return starts_with(line.substr(scores_and_tags(line)), "(") || contains(line, "))");
}

bool has_no_row(std::string_view lines) {
  for (Cursor text{lines.data(), lines.data() + lines.size(), 1}; !text.done(); text.skip_space()) {
    const std::string_view line = text.rest().substr(0, text.rest().find('\n'));
    if (holds_tree(line) || is_failure_mark(line)) return false;
    text.skip_line();
  }
  return true;
}

// The lines on which sound trees start.
std::vector<uint64_t> lines_of_trees(const Forest& forest) {
  std::vector<uint64_t> lines;
  for (size_t r = 0; r < forest.rows(); ++r) {
    if (forest.has_fragments(r)) lines.push_back(forest.origins[r].line);
  }
  lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
  return lines;
}

}  // namespace

std::optional<BracketFile::Companion> BracketFile::companion_at(Cursor text) const {
  const char* start = text.at;
  auto line = rest_of_line(text);
  if (!line) return std::nullopt;
  if (is_score_line(*line)) return Companion{kScore, line->size()};
  const std::string_view name = sentence_element(*line);
  for (int lines = 0; !name.empty() && lines < kMostLinesAbove; ++lines) {
    text.advance(line->size());
    if (closes_element(*line, name)) {
      const std::string_view element(start, text.at - start);
      return has_no_row(element) ? Companion{kElement, element.size()} : Companion{};
    }
    text.skip_space();
    if (text.done() && !last_) return std::nullopt;
    if (text.done() || *text.at != '<') break;
    line = rest_of_line(text);
    if (!line) return std::nullopt;
  }
  return Companion{};
}

BracketFile::Aside BracketFile::pass_companion(Cursor& text, Record& record) {
  const auto found = companion_at(text);
  if (!found) return Aside::kNeedsText;
  const auto [kind, bytes] = *found;
  if (bytes == 0) return Aside::kNone;
  if (role_ == Role::kGuessing) return Aside::kNeedsText;
  if (role_ == Role::kSurveying) {
    companion_lines_[kind].push_back(text.line);
  } else {
    if (!usual_ && !survey(text)) return Aside::kNeedsText;
    const auto [above, below] = (*usual_)[kind];
    if (has_rows_ && record.gap.below[kind] < below) {
      ++record.gap.below[kind];
    } else {
      const bool is_announced = kind == kScore && record.gap.has_count;
      const auto belongs = leads_to_row(text, kind, std::max<size_t>(above, is_announced));
      if (!belongs) return Aside::kNeedsText;
      if (!*belongs) return Aside::kAlone;
    }
    if (kind == kScore) record.gap.unpaired = Failure::kOther;
  }
  text.advance(bytes);
  return Aside::kPassed;
}

std::optional<bool> BracketFile::leads_to_row(Cursor text, Kind kind, size_t most) const {
  if (most == kAnyNumber) return true;
  for (const char* start = text.at; size_t(text.at - start) < kLongRecord; text.skip_space()) {
    if (text.done()) return last_ ? std::optional(false) : std::nullopt;
    const auto found = companion_at(text);
    if (!found) return std::nullopt;
    if (found->bytes == 0) {
      const std::string_view line = *rest_of_line(text);
      if (!is_comment(line) && (holds_tree(line) || is_failure_mark(line))) return true;
      text.skip_line();
    } else if (found->kind == kind && most == 0) {
      return false;
    } else {
      most -= found->kind == kind;
      text.advance(found->bytes);
    }
  }
  return false;
}

bool BracketFile::give_up_companion(Cursor& text, Piece& piece) {
  const Companion alone = *companion_at(text);
  Cursor after = text;
  after.advance(alone.bytes);
  after.skip_space();
  if (after.done() && !last_) return false;
  std::string cause = quoted_start(trimmed(*rest_of_line(text))) + " belongs to no tree";
  // With one at each end of the file, nothing shows on which side the trees have theirs.
  // A row of zeros at the wrong end would shift all the others.
  if (after.done() && alone.kind == kScore && (*usual_)[kScore].above && !gap_.has_count) {
    cause += ", unless scores stand below their trees and the first is the one too many";
    piece.fatal = Fault{text.line, cause + "; write () in place of the tree that is missing"};
    return false;
  }
  return give_up_record(text, {text.line, std::move(cause)}, text, piece, alone);
}

bool BracketFile::survey(Cursor text) {
  const std::string_view ahead = text.rest().substr(0, kSurveyedBytes);
  const bool is_all = ahead.size() < kSurveyedBytes;
  if (is_all && !last_) return false;
  BracketFile surveyor(source_, unlabelled_, true);
  surveyor.role_ = Role::kSurveying;
  surveyor.started_ = true;
  surveyor.has_rows_ = has_rows_;
  surveyor.margin_ = margin_;
  const Piece piece = surveyor.feed(ahead, is_all ? Ending::kOfFile : Ending::kAnywhere);
  const std::vector<uint64_t> trees = lines_of_trees(piece.forest);
  const bool is_first = !has_rows_, has_rows = piece.forest.rows() > 0;

  usual_.emplace();
  for (const Kind kind : {kScore, kElement}) {
    const std::vector<uint64_t>& lines = surveyor.companion_lines_[kind];
    const auto before = [&](uint64_t line) {
      return size_t(std::lower_bound(lines.begin(), lines.end(), line) - lines.begin());
    };
    // How many stand between each tree and the next. The trees that were read so far had none.
    const size_t earlier = std::min<uint64_t>(layout_.trees, kSurveyedBytes);
    std::vector<size_t> counts(earlier - (earlier > 0));
    size_t counted = 0, at_the_ends = 0;
    for (size_t i = 0; i < trees.size(); ++i) {
      const size_t count = before(trees[i]) - counted;
      counted += count;
      if (i == 0 && earlier == 0) {
        at_the_ends = count;
      } else {
        counts.push_back(count);
      }
    }
    // Above the first tree and below the last, there are as many together.
    if ((is_all && !piece.fatal) || counts.empty()) {
      counts.push_back(at_the_ends + lines.size() - counted);
    }
    // A tenth of the trees may lack theirs. One tree alone cannot show that it needs several.
    std::sort(counts.begin(), counts.end());
    const size_t usual = std::min(counts[counts.size() / 10], counts.size() > 1 ? kAnyNumber : 1);
    const size_t leading = has_rows ? before(piece.forest.origins[0].line) : lines.size();
    const size_t above = is_first ? std::min(usual, leading) : 0;
    // A file with no rows at all is refused as that.
    (*usual_)[kind] = {is_first && is_all && !has_rows ? kAnyNumber : above, usual - above};
  }
  return true;
}

}  // namespace dtk
