// Tells when a dense vector is a poor estimate of the kernel. docs/maths.md explains both tests.
#pragma once

#include <vector>

#include "encoder.hpp"

namespace dtk {

enum class Flaw { kConstantDirection, kCollapsedNorm };

// As manifests have it.
inline const char* name_of(Flaw flaw) {
  return flaw == Flaw::kConstantDirection ? "constant-direction" : "collapsed-norm";
}

struct UnreliableRow {
  size_t row;
  Flaw flaw;
  // The constant direction's share of the squared norm, or the norm over the least it should be.
  double amount;
};

// In order. `measures` has an entry for each row, from encoding the forest with these settings.
std::vector<UnreliableRow> unreliable_rows(const Forest& forest, const Settings& settings,
                                           const RowMeasure* measures, const Job& job);

}  // namespace dtk
