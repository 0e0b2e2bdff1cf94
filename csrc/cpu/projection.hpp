// Takes pretrained word vectors into an encoder's space. docs/maths.md defines how.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "cpu/loops.hpp"
#include "cpu/memory.hpp"

namespace dtk::cpu {

// Several threads may use one at once.
class Projection {
 public:
  // `matrix` has `width` finite numbers for each of the words, and must outlive the projection.
  Projection(const float* matrix, size_t words, size_t width, size_t dim, uint64_t seed);

  size_t words() const { return directions_.size(); }
  size_t dim() const { return dim_; }
  // Tells this projection's vectors from any other's in a cache.
  uint64_t serial() const { return serial_; }

  // Whether anything is left of the word's vector once it is projected and centred.
  bool has_direction(size_t word) const;

  // Writes the word's unit vector, or zeros if it has no direction.
  template <class T>
  void project(size_t word, T* out) const;

 private:
  enum Direction : uint8_t { kUnknown, kSome, kNone };

  std::vector<float> factors_of(size_t word) const;
  Buffer<float> add_up(const std::vector<float>& factors, size_t length) const;
  bool varies(size_t word) const;

  const ProjectionLoop& loop_;
  const float* matrix_;
  size_t width_, dim_, stride_, groups_;
  uint64_t serial_;
  // Row k is the spectral label "(k)", whichever the method. Each group of loop_.rows rows has a
  // number for each coordinate, with a bit for each row.
  Buffer<uint32_t> signs_;
  std::vector<double> sums_;  // of each row of signs
  mutable std::vector<std::atomic<Direction>> directions_;
};

}  // namespace dtk::cpu
