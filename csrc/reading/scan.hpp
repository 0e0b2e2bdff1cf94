// One quick pass over bytes that should be plain text, so that slower checks can pass over most.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace dtk {

struct Scan {
  uint64_t line_feeds = 0;
  // Each run of bytes beyond ASCII, NULs, carriage returns and backslashes, with the byte after
  // it. This is valid UTF-8 if and only if the text is.
  std::string unusual;

  void add(std::string_view text);
};

}  // namespace dtk
