// The shuffled circular convolution u ⊗ v = u[P1] ⋆ v[P2], in two halves so that spectra can be
// kept.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/fftw.hpp"
#include "cpu/loops.hpp"
#include "parallel.hpp"
#include "shuffles.hpp"

namespace dtk::cpu {

// FFTW's complex transform of half the length is faster than its real one. So for an even dim a
// real vector is read as dim/2 complex numbers, and the product untangles the two halves on the
// way.
template <class T>
class Convolver {
 public:
  Convolver(size_t dim, uint64_t seed);

  size_t dim() const { return dim_; }
  // The room that a spectrum or `scratch` needs. All arrays but `x` are aligned to kAlignment.
  size_t stride() const { return stride_; }

  size_t spectrum_length() const { return dim_ + dim_ % 2; }
  // What a transform and its inverse multiply a vector by, since FFTW does not normalise.
  double round_trip() const { return double(packed_ ? dim_ / 2 : dim_); }

  // The spectrum of x[P], for x as the operand on that side. `upcoming` is a vector to prefetch.
  void transform(Side side, const T* x, T* spectrum, T* scratch, const T* upcoming = nullptr) const;
  // out = gain · u ⊗ v from their spectra. Returns its norm, to within a factor of 2.
  double convolve(const T* left, const T* right, double gain, T* out, T* scratch) const;
  double convolve(const T* left, UpSpectrum<T> right, double gain, T* out, T* scratch) const;
  // out = round_trip() times the right operand that has this spectrum, which is destroyed.
  void restore_right(T* spectrum, T* out, T* scratch) const;

  // The parts of those. The transforms may destroy their input.
  void forward(T* x, T* spectrum) const { forward_.run(x, spectrum); }
  double multiply(const T* left, const T* right, double gain, T* product,
                  const T* upcoming = nullptr) const;
  void backward(T* product, T* out) const { backward_.run(product, out); }

  // Row i of `out` is row u_rows[i] of `u` ⊗ row v_rows[i] of `v`. Returns the rows whose numbers
  // came near the ends of T's range, or were not finite: the caller rescales or refuses those.
  std::vector<size_t> batch(const T* u, const int64_t* u_rows, const T* v, const int64_t* v_rows,
                            size_t count, const Job& job, T* out) const;

 private:
  const Loops<T>& loops_ = loops<T>();
  size_t dim_, stride_;
  bool packed_;
  Plan<T> forward_, backward_;
  std::vector<uint32_t> shuffles_[2], right_undone_;
  std::vector<T> twiddles_;
};

}  // namespace dtk::cpu
