#include "reading/scan.hpp"

#include <algorithm>

#include "byte_masks.hpp"

namespace dtk {

namespace {

Bytes is_unusual(Bytes c) { return (c < 1) | (c == '\r') | (c == '\\'); }

}  // namespace

void Scan::add(std::string_view text) {
  uint64_t follows_unusual = 0;
  uint64_t lines = 0;  // a member would be stored at each step
  const auto add_block = [&](const char* bytes) __attribute__((always_inline)) {
    const ByteBlock block(bytes);
    lines += block.count('\n');
    if (!block.has(is_unusual) && !follows_unusual) return;
    const uint64_t found = block.where(is_unusual);
    for (uint64_t left = found | found << 1 | follows_unusual; left; left &= left - 1) {
      unusual += bytes[first_bit(left)];
    }
    follows_unusual = found >> 63;
  };
  for (; text.size() >= ByteBlock::kSize; text.remove_prefix(ByteBlock::kSize)) {
    add_block(text.data());
  }
  char padded[ByteBlock::kSize];
  std::fill(std::copy(text.begin(), text.end(), padded), std::end(padded), ' ');
  add_block(padded);
  line_feeds += lines;
}

}  // namespace dtk
