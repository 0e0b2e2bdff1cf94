#include "reading/small_files.hpp"

#include <numeric>

#include "files.hpp"
#include "reading/notation.hpp"

namespace dtk {

bool SmallFiles::add(std::string_view file, const std::string& source, bool unlabelled) {
  const size_t first = piece.forest.rows();
  const auto layout = BracketFile::guess_into(piece, source, unlabelled, file, Ending::kOfFile);
  if (!layout || !piece.doubts.empty() || layout->may_lack_a_row() ||
      !FlatParses(true).find(piece.forest, first).empty()) {
    return false;
  }
  rows.push_back(piece.forest.rows() - first);
  has_asides |= layout->asides > 0;
  scan.add(file);
  return true;
}

std::optional<SmallFiles> read_small_files(const std::vector<std::string>& paths,
                                           const std::vector<size_t>& sizes,
                                           const std::vector<std::string>& sources, bool unlabelled,
                                           bool keeps_text) {
  SmallFiles files;
  const size_t bytes = std::accumulate(sizes.begin(), sizes.end(), size_t{1});
  if (keeps_text) files.text.reserve(bytes);
  files.piece.reserve_for_brackets(bytes);
  for (size_t i = 0; i < paths.size(); ++i) {
    const size_t start = files.text.size();
    if (!append_file(paths[i], sizes.at(i), files.text) ||
        !files.add(std::string_view(files.text).substr(start), sources.at(i), unlabelled)) {
      return std::nullopt;
    }
    if (!keeps_text) files.text.clear();
  }
  return files;
}

}  // namespace dtk
