// Tells when a vector is a poor estimate of the kernel. docs/maths.md explains each test.
#pragma once

#include <cmath>
#include <vector>

#include "encoder.hpp"

namespace dtk {

enum class Flaw { kConstantDirection, kCollapsedNorm, kRepeatedParts };

constexpr double kLeastNormRatio = M_SQRT1_2;  // half of the squared norm is lost

// As manifests have it.
inline const char* name_of(Flaw flaw) {
  constexpr const char* kNames[] = {"constant-direction", "collapsed-norm", "repeated-parts"};
  return kNames[size_t(flaw)];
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
