#include "reading/scan.hpp"

#include <algorithm>

#include "byte_masks.hpp"

namespace dtk {

void Scan::add(std::string_view text) {
  uint64_t follows_unusual = 0;
  const auto add_block = [&](const char* bytes) {
    const ByteBlock block(bytes);
    line_feeds += count_bits(block.equal_to('\n'));
    const uint64_t found = block.where([](Bytes c) { return (c < 1) | (c == '\r') | (c == '\\'); });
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
}

}  // namespace dtk
