#include "reading/syntax.hpp"

#include <algorithm>

#include "hash.hpp"

namespace dtk {
namespace {

constexpr size_t kBytesOfCutLabel = 256;

bool continues_character(char c) { return (uint8_t(c) & 0xC0) == 0x80; }

// Whether the character is white space to Python's str.strip.
bool is_space(std::string_view c) {
  if (c.size() == 1) return (c[0] >= '\t' && c[0] <= '\r') || (c[0] >= 0x1C && c[0] <= ' ');
  for (std::string_view space :
       {"\u0085", "\u00A0", "\u1680", "\u2028", "\u2029", "\u202F", "\u205F", "\u3000"}) {
    if (c == space) return true;
  }
  return c >= "\u2000" && c <= "\u200A";
}

std::string_view stripped(std::string_view text) {
  while (!text.empty()) {
    size_t bytes = 1;
    while (bytes < text.size() && continues_character(text[bytes])) ++bytes;
    if (!is_space(text.substr(0, bytes))) break;
    text.remove_prefix(bytes);
  }
  while (!text.empty()) {
    size_t last = text.size() - 1;
    while (last && continues_character(text[last])) --last;
    if (!is_space(text.substr(last))) break;
    text = text.substr(0, last);
  }
  return text;
}

// A line of C up to any // that is not in quotes.
std::string_view before_comment(std::string_view line) {
  char quote = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    if (quote) {
      if (line[i] == quote) quote = 0;
      if (line[i] == '\\') ++i;
    } else if (line[i] == '"' || line[i] == '\'') {
      quote = line[i];
    } else if (line.substr(i, 2) == "//") {
      return line.substr(0, i);
    }
  }
  return line;
}

// Does what `escape` in dtk/trees/tree.py does, but for composing accents, and reads CRLF as LF.
// A label that would be too long keeps its start, and a hash of the whole.
std::string_view as_label(std::string_view text, std::string& label) {
  const auto is_plain = [](char c) { return uint8_t(c) > ')'; };
  if (text.size() <= kMaxLabelBytes && std::all_of(text.begin(), text.end(), is_plain)) return text;
  label.clear();
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const bool ends_line = i + 1 < text.size() ? text[i + 1] == '\n' : i > 0;
    if (c == '\r' && ends_line) continue;
    if (c == '(' || c == ')') {
      label += c == '(' ? "-LRB-" : "-RRB-";
    } else if (c == ' ' || (c >= '\t' && c <= '\r')) {
      label += "\u00A0";
    } else {
      label += c;
    }
  }
  if (label.size() > kMaxLabelBytes) {
    const uint64_t hash = label_hash(label);
    size_t kept = kBytesOfCutLabel;
    while (kept && continues_character(label[kept])) --kept;
    label.resize(kept);
    label += "\u2026" + std::to_string(hash);
  }
  return label;
}

}  // namespace

uint32_t Syntax::add_kind(Kind kind) {
  kinds_.push_back(std::move(kind));
  return uint32_t(kinds_.size() - 1);
}

void Syntax::open(uint32_t kind, uint32_t start, uint32_t end) {
  end = uint32_t(std::min<size_t>(end, text_.size()));
  start = std::min(start, end);
  if (!path_.empty()) {
    Open& parent = path_.back();
    add_gap(parent.position, start);
    parent.position = end;
    parent.has_children = true;
  }
  path_.push_back({uint32_t(nodes_.size()), start, end, start, tokens_, interpolations_, false});
  nodes_.push_back({kind, 1, 0, 0});
  interpolations_ += kinds_[kind].role == Role::kInterpolation;
}

Syntax::Subtree Syntax::close(bool is_missing) {
  const Open node = path_.back();
  path_.pop_back();
  const bool is_comment = role_at(node.first) == Role::kComment;
  if (node.has_children) {
    add_gap(node.position, node.end);
  } else if (!is_comment) {
    add_token(node, is_missing);
  }
  const uint32_t size = nodes_[node.first].size = uint32_t(nodes_.size() - node.first);
  const bool was_comment = role_at(node.first) == Role::kRestOfLine && size == 1;
  if (is_comment || was_comment || is_docstring(node)) {
    nodes_.resize(node.first);
    tokens_ = node.tokens_before;
  }
  return {node.first, uint32_t(nodes_.size() - node.first), tokens_ - node.tokens_before,
          std::max(code_end_, node.start)};
}

void Syntax::add_text(uint32_t start, uint32_t end) {
  nodes_.push_back({kText, 1, start, end});
  ++tokens_;
  code_end_ = end;
}

void Syntax::add_gap(uint32_t start, uint32_t end) {
  if (start >= end) return;
  const std::string_view gap = stripped(text_.substr(start, end - start));
  const auto first = uint32_t(gap.data() - text_.data());
  if (!gap.empty()) add_text(first, uint32_t(first + gap.size()));
}

void Syntax::add_token(const Open& token, bool is_missing) {
  const uint32_t number = nodes_.back().kind;
  const Kind& kind = kinds_[number];
  std::string_view text = text_.substr(token.start, token.end - token.start);
  if (kind.role == Role::kRestOfLine) {
    text = stripped(before_comment(text));
  }
  const bool is_crlf = text == "\r\n" && kind.type == "\n";
  if (is_missing) {
    nodes_.back().kind = kMissing;
    nodes_.push_back({number, 1, 0, 0});
  } else if (!kind.is_named && (text == kind.type || is_crlf)) {
    ++tokens_;
    code_end_ = token.end;
  } else if (!text.empty()) {
    const auto first = uint32_t(text.data() - text_.data());
    add_text(first, uint32_t(first + text.size()));
  }
}

Role Syntax::role_at(uint32_t node) const {
  const uint32_t kind = nodes_[node].kind;
  return kind < kinds_.size() ? kinds_[kind].role : Role::kCode;
}

// Some versions of a grammar show no statement around an expression.
bool Syntax::is_docstring(const Open& node) const {
  if (interpolations_ != node.interpolations_before) return false;
  const uint32_t first = node.first;
  if (role_at(first) == Role::kString) {
    return !path_.empty() && role_at(path_.back().first) == Role::kBlock;
  }
  return role_at(first) == Role::kStatement && nodes_[first].size > 1 &&
         role_at(first + 1) == Role::kString && nodes_[first + 1].size + 1 == nodes_[first].size;
}

Syntax::Subtree Syntax::gather(uint32_t first, uint32_t end) {
  const auto root = uint32_t(nodes_.size());
  nodes_.push_back({kError, 1, 0, 0});
  uint32_t tokens = 0;
  for (uint32_t node = first; node < std::min(end, root); ++node) {
    if (node + nodes_[node].size > end) continue;
    nodes_.push_back(nodes_[node]);
    tokens += nodes_[node].size == 1;
  }
  nodes_[root].size = uint32_t(nodes_.size() - root);
  return {root, nodes_[root].size, tokens, 0};
}

void Syntax::add_rows(Forest& forest, const std::vector<uint32_t>& firsts,
                      const std::vector<Origin>& origins) const {
  constexpr uint32_t kUnseen = UINT32_MAX;
  std::vector<uint32_t> ids(kinds_.size(), kUnseen);
  std::string buffer;
  const auto intern = [&](std::string_view text) {
    return forest.vocabulary.intern(as_label(text, buffer));
  };
  const auto label_of = [&](const Node& node) {
    if (node.kind == kText) return intern(text_.substr(node.start, node.end - node.start));
    if (node.kind == kMissing) return intern("MISSING");
    if (node.kind == kError) return intern("ERROR");
    uint32_t& id = ids[node.kind];
    return id != kUnseen ? id : id = intern(kinds_[node.kind].type);
  };
  for (size_t row = 0; row < firsts.size(); ++row) {
    const Node* root = &nodes_.at(firsts[row]);
    for (const Node* node = root; node < root + root->size; ++node) {
      forest.add_node(label_of(*node), node->size);
    }
    forest.close_row(origins.at(row));
  }
}

}  // namespace dtk
