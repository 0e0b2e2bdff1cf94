// The text is taken in blocks of up to 64 bytes that cut no token. Vector instructions find the
// brackets and the tokens of a block, and two loops over those bits do the rest. Neither branches
// on what comes next in the tree, which no processor could predict.
#include "plain_tree.hpp"

#include <algorithm>
#include <array>

#include "byte_masks.hpp"
#include "hash.hpp"

namespace dtk {
namespace {

constexpr size_t kMostNodes = 4096;
constexpr size_t kBytesRead = ByteBlock::kSize + 8;  // a short label is loaded as 8 bytes

// What short_label_hash and the mask of a label's bytes come to, for each length.
struct ShortLabel {
  uint64_t start, mask;
};
constexpr auto kShortLabels = [] {
  std::array<ShortLabel, 9> all{};
  for (size_t length = 1; length <= 8; ++length) {
    all[length] = {stream(length, 0), ~uint64_t{0} >> (64 - 8 * length)};
  }
  return all;
}();
static_assert(mix(kShortLabels[3].start ^ 42) == short_label_hash(42, 3));

uint32_t intern(const char* label, size_t length, Vocabulary& vocabulary) {
  if (length > 8) return vocabulary.intern({label, length});
  uint64_t bytes;
  std::memcpy(&bytes, label, 8);
  const auto [start, mask] = kShortLabels[length];
  return vocabulary.intern({label, length}, mix(start ^ (bytes & mask)));
}

// Marks the first byte of each no-break space.
uint64_t no_break_spaces(const ByteBlock& block) {
  if (!block.has([](Bytes c) { return c == int8_t(0xC2); })) return 0;
  return block.equal_to(int8_t(0xC2)) & block.equal_to(int8_t(0xA0)) >> 1;
}

// As add_plain_tree, for a tree with nothing around it.
bool add_labelled_tree(Cursor& text, Forest& forest, bool may_span_lines) {
  // Node 0 stands for the root's parent, so that every node has one.
  uint32_t labels[kMostNodes + 64], sizes[kMostNodes + 64], open[kMostNodes + 64];
  uint32_t nodes = 1, depth = open[0] = 0;
  uint64_t line = text.line, starts_line = 0;
  char padded[kBytesRead];

  for (const char* at = text.at; nodes < kMostNodes;) {
    const char* bytes = at;
    if (size_t(text.end - at) < kBytesRead) {
      std::memset(padded, 'x', kBytesRead);  // so that a token which is cut short never ends
      bytes = static_cast<char*>(std::memcpy(padded, at, text.end - at));
    }
    const ByteBlock block(bytes);
    const uint64_t opening = block.equal_to('('), closing = block.equal_to(')');
    const uint64_t spaces =
        block.where([](Bytes c) { return (c == ' ') | ((c >= '\t') & (c <= '\r')); });
    if (!(spaces | closing)) return false;
    const uint64_t letters = ~(opening | closing | spaces);
    size_t last = last_bit(spaces | closing);
    const uint64_t tokens = letters & ~(letters << 1), inner = opening << 1;

    uint32_t* label = labels + nodes;
    for (uint64_t left = (tokens | closing) & bits_up_to(last); left; left &= left - 1) {
      const size_t place = first_bit(left);
      const uint32_t closes = closing >> place & 1, parent = open[depth];
      // A later step corrects whichever of these is not due yet.
      open[depth + 1] = nodes;
      sizes[nodes] = 1;
      sizes[parent] = nodes - parent;
      nodes += 1 - closes;
      depth += uint32_t(inner >> place & 1) - closes;
      if (depth + 1 <= 1) {  // the tree has ended, or it has not started with a label
        last = place;
        break;
      }
    }

    const uint64_t taken = bits_up_to(last), breaks = block.equal_to('\n') & taken;
    const uint64_t odd =
        (inner & ~letters) | (opening & (breaks << 1 | starts_line)) | no_break_spaces(block);
    if ((odd & taken) || (breaks && !may_span_lines)) return false;
    for (uint64_t left = tokens & taken; left; left &= left - 1) {
      const size_t place = first_bit(left);
      *label++ = intern(bytes + place, first_bit(~letters >> place), forest.vocabulary);
    }
    line += count_bits(breaks);
    starts_line = breaks >> last;
    at += last + 1;

    if (depth == 0) {
      forest.labels.insert(forest.labels.end(), labels + 1, labels + nodes);
      forest.sizes.insert(forest.sizes.end(), sizes + 1, sizes + nodes);
      text = {at, text.end, line};
      return true;
    }
  }
  return false;
}

}  // namespace

bool add_plain_tree(Cursor& text, Forest& forest, bool may_span_lines) {
  const size_t first = forest.labels.size();
  if (first - forest.starts.back() + 2 * kMostNodes > kMaxRowNodes) return false;
  const size_t second = text.rest().substr(0, 3).find_first_not_of(' ', 1);
  if (second == std::string_view::npos || text.at[second] != '(') {
    return add_labelled_tree(text, forest, may_span_lines);
  }
  Cursor inside{text.at + second, text.end, text.line};
  if (!add_labelled_tree(inside, forest, may_span_lines)) return false;
  inside.skip_space();
  if (inside.done() || *inside.at != ')') {
    forest.labels.resize(first);
    forest.sizes.resize(first);
    return false;
  }
  text = {inside.at + 1, inside.end, inside.line};
  return true;
}

}  // namespace dtk
