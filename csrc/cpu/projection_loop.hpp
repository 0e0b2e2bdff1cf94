// The inner loop of Projection, which is compiled once for each instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dtk::cpu {

struct ProjectionLoop {
  size_t rows;  // of signs, that one call takes
  // sum[i] += Σ ±factors[k] over those rows, with a minus where bit k of signs[i] is set. `n` is a
  // multiple of 16.
  void (*add_rows)(float* sum, const float* factors, const uint32_t* signs, size_t n);
};

namespace projection_loops {
extern const ProjectionLoop portable, avx2, avx512;
}

}  // namespace dtk::cpu
