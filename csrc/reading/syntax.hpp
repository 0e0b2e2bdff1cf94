// A program's syntax tree, gathered from a walk over tree-sitter's, and cut into a forest's rows.
//
// A node is labelled with its type. A token is (type text), or a bare word if its type is its text,
// as for a keyword. Text that belongs to no child, as around an escape in a string, is a bare word.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "forest.hpp"

namespace dtk {

// What a type of node means for leaving out comments and docstrings.
enum class Role : uint8_t {
  kCode,
  kComment,
  kRestOfLine,     // a macro's body, which takes in the comment after it
  kString,         // a docstring if it is a statement by itself,
  kInterpolation,  // unless it holds one of these, which a syntax error is too
  kStatement,      // that consists of an expression
  kBlock,          // of statements
};

class Syntax {
 public:
  struct Kind {
    std::string type;
    bool is_named;
    Role role;
  };

  // A node with all that is under it. It has no nodes if it was left out.
  struct Subtree {
    uint32_t first, nodes, tokens;
    uint32_t end_byte;  // before any comments at its end
  };

  // All bytes are counted in `text`, which is UTF-8 and must outlive this.
  explicit Syntax(std::string_view text) : text_(text) {}

  uint32_t add_kind(Kind kind);
  const Kind& kind(uint32_t number) const { return kinds_[number]; }

  // A walk opens each node, visits its children and closes it. A missing node is a token that the
  // parser supplied.
  void open(uint32_t kind, uint32_t start, uint32_t end);
  Subtree close(bool is_missing);

  // After the walk, copies the whole subtrees among these nodes under a new ERROR.
  Subtree gather(uint32_t first, uint32_t end);

  // Adds the subtree that starts at each of `firsts` as a row.
  void add_rows(Forest& forest, const std::vector<uint32_t>& firsts,
                const std::vector<Origin>& origins) const;

 private:
  static constexpr uint32_t kText = UINT32_MAX, kMissing = kText - 1, kError = kText - 2;

  struct Node {
    uint32_t kind, size;
    uint32_t start, end;  // only of kText
  };

  struct Open {
    uint32_t first, start, end, position;
    uint32_t tokens_before, interpolations_before;
    bool has_children;
  };

  void add_text(uint32_t start, uint32_t end);
  void add_gap(uint32_t start, uint32_t end);
  void add_token(const Open& token, bool is_missing);
  bool is_docstring(const Open& node) const;
  Role role_at(uint32_t node) const;

  std::string_view text_;
  std::vector<Kind> kinds_;
  std::vector<Node> nodes_;  // in preorder
  std::vector<Open> path_;
  uint32_t tokens_ = 0, interpolations_ = 0, code_end_ = 0;
};

}  // namespace dtk
