#pragma once

#include <stdexcept>

namespace dtk {

// A mistake of the user's, and not of dtk's. Python sees it as dtk.InputError.
struct InputError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

}  // namespace dtk
