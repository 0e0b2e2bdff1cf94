// Trees for the core's tests.
#pragma once

#include <random>
#include <string>
#include <vector>

#include "brackets.hpp"
#include "check.hpp"

namespace dtk {

inline std::mt19937 generator(1);

inline std::string repeat(const std::string& text, size_t times) {
  std::string all;
  while (times--) all += text;
  return all;
}

inline std::string random_tree(int depth) {
  std::string text = "(n" + std::to_string(generator() % 4);
  for (size_t children = 1 + generator() % 3; children > 0; --children) {
    text += depth > 0 && generator() % 3 ? random_tree(depth - 1)
                                         : " w" + std::to_string(generator() % 5) + " ";
  }
  return text + ")";
}

inline Forest forest_of(const std::vector<std::string>& rows) {
  Forest forest;
  for (const auto& row : rows) CHECK(!add_example(forest, row, {0, 0}, Combine::kSum, false));
  return forest;
}

inline Forest random_forest(size_t count) {
  std::vector<std::string> rows{"()", "(word)", "(a b) (c d)"};
  while (rows.size() < count) rows.push_back(random_tree(3));
  return forest_of(rows);
}

}  // namespace dtk
