// The fast way through a tree as treebanks write it. TreeParser takes any other.
#pragma once

#include "brackets.hpp"

namespace dtk {

// Adds the nodes of the tree that opens at `text`, and moves past it. Unless the tree is whole and
// plain, it adds no node, stays, and returns false. In a plain tree, a label follows each opening
// bracket at once, no inner bracket starts a line, no token is very long or has a no-break space,
// and there are at most a few thousand nodes. It may stand in one more pair of brackets, which is
// left out.
bool add_plain_tree(Cursor& text, Forest& forest, bool may_span_lines);

}  // namespace dtk
