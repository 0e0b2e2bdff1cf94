// The inner loops, compiled once for each instruction set and picked at run time.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dtk::cpu {

// Block b of a shuffled spectrum comes from block sources[b], and its bin i from lanes[8·b + i]
// there. The lanes of odd blocks have 16 added, as a permutation of two registers wants them.
struct BlockShuffle {
  const uint32_t* sources;
  const uint8_t* lanes;
  const uint8_t* shifts;     // for packed signs: where in its block's word each bin starts
  const uint8_t* bit_masks;  // for signs: row i has, for each byte, the bit that becomes bit i
};

// `sources` has this many harmless entries past the last block, for prefetching.
constexpr size_t kSourcesAhead = 16;

// of_first·first + of_second·second, for two vectors of signs: a bit a coordinate, set for -1.
template <class T>
struct SignPair {
  const uint8_t *first, *second;
  T of_first, of_second;
};

// A packed pair has a word for each block. The two bits of a bin's real part start here, that of
// `first` being the lower. Those of its imaginary part are 8 further up.
constexpr uint8_t packed_position(uint8_t lane) { return lane % 2 * 16 + lane / 2 * 2; }

template <class T>
struct SpectralFactor {
  BlockShuffle shuffle;
  const T* data;  // or null, and:
  const uint32_t* packed_signs;
  T of_first, of_second;
};

// With p the product of the shuffled factors, bin by bin: out = gain·p. If there is a `total`,
// then total += to_total·p and out = gain·p + of_x·x.
template <class T>
struct SpectralStep {
  static constexpr size_t kMostFactors = 5;

  size_t blocks;  // an even number
  SpectralFactor<T> factors[kMostFactors];
  size_t factor_count;
  T gain;
  T* out;
  T* total;
  T to_total, of_x;
  const uint8_t* x;
};

// up(n) = of_s·s + of_x·x as spectra. Whoever reads it also adds to_total·s to `total`.
template <class T>
struct UpSpectrum {
  const T *s, *x;
  T of_s, of_x;
  T* total;
  T to_total;
};

// The adjoint of one product. Its gradient is g, or of_g·g + of_extra·extra if there is an `extra`.
// Any pointer but g may be null. An operand's gradient may take the operand's own place.
template <class T>
struct Pullback {
  T* g;  // it may be destroyed
  const T* extra;
  T of_g, of_extra;
  T* x_sum;  // += to_x_sum·g
  T to_x_sum;
  T *of_left, *of_right;  // a head's is a sum to add to
  T left_gain, right_gain;
  const T* upcoming[2];  // the next product's operands, to fetch meanwhile
};

template <class T>
struct TapeOperand {
  const T* data;
  const uint32_t* signs;  // in place of data: the first of a packed pair
  bool is_shuffled;
  BlockShuffle shuffle;
  const uint8_t* inverse_lanes;
};

// With p the product: out = gain·p + of_x·x, and total += to_total·p. Both x and total may be null.
template <class T>
struct TapeStep {
  size_t blocks;
  TapeOperand<T> left, right;
  const T* x;
  T *out, *total;
  T gain, of_x, to_total;
};

template <class T>
struct TapePullback {
  size_t blocks;
  TapeOperand<T> left, right;
  Pullback<T> pull;
};

// A term of a sum: `factor` times `data`, or if that is null, times a vector of signs.
template <class T>
struct Addend {
  const T* data;
  const uint8_t* signs;
  T factor;
};

template <class T>
struct Loops {
  struct Pair {
    T left, right;
  };
  struct Extent {
    T squares, peak, sum;
  };

  // out = a·x + b·y. It may be one of its inputs.
  void (*combine)(T* out, T a, const T* x, T b, const T* y, size_t n);
  // sum += a·x, rounded just as multiply_up rounds its total.
  void (*add_scaled)(T* sum, T a, const T* x, size_t n);
  // out = a·x. It may be its input.
  void (*scale)(T* out, T a, const T* x, size_t n);
  // The sum of squares, the largest magnitude and the sum.
  Extent (*measure)(const T* x, size_t n);
  double (*dot)(const T* x, const T* y, size_t n);

  // out = x[order]. On the way it starts to fetch n values at `upcoming`, unless that is null.
  void (*gather)(T* out, const T* x, const uint32_t* order, size_t n, const T* upcoming);
  // `gain` times the product of two spectra of `bins` complex numbers. Returns its sum of squares.
  T (*multiply)(T* out, const T* a, const T* b, T gain, size_t bins);
  // The same for the spectra of real vectors packed as complex ones: see Convolver.
  // `upcoming` is as for gather.
  T (*multiply_packed)(T* out, const T* a, const T* b, const T* twiddles, T gain, size_t bins,
                       const T* upcoming);
  // The same with no gain, where the right operand has yet to be added up.
  T (*multiply_up)(T* out, const T* a, const UpSpectrum<T>& b, const T* twiddles, size_t bins);

  // NumPy's legacy RandomState(seed).normal(0, 1/√n, n).
  void (*gaussian_label)(T* out, uint32_t seed, size_t n);
  // Uniform draws from the stream `key`, less their mean, at unit norm.
  void (*centred_label)(T* out, uint64_t key, size_t n);

  // Returns the sum of squares of `out`.
  T (*spectral_bind)(const SpectralStep<T>& step);
  void (*pack_signs)(uint32_t* out, const uint8_t* first, const uint8_t* second, size_t blocks);
  // out += factor·signs
  void (*add_signs)(T* out, T factor, const uint8_t* signs, size_t blocks);

  // For this group, `bytes` is a multiple of 64. The first bytes of the stream `key`:
  void (*draw_signs)(uint8_t* out, uint64_t key, size_t bytes);
  // The shuffle of x, which is not `out`.
  void (*shuffle_signs)(uint8_t* out, const uint8_t* x, BlockShuffle shuffle, size_t bytes);
  // a·b·c / 2, bin by bin, which is a vector of signs again.
  void (*multiply_signs)(uint8_t* out, const uint8_t* a, const uint8_t* b, const uint8_t* c,
                         size_t bytes);
  // The same in two steps, for many c. A turn stands for a·b / 2, and takes twice the bytes.
  void (*make_turn)(uint8_t* turn, const uint8_t* a, const uint8_t* b, size_t bytes);
  void (*turn_signs)(uint8_t* c, const uint8_t* turn, size_t bytes);
  // Draws s from `key`, turns it, and also packs it with `second`.
  void (*turn_drawn_signs)(uint8_t* s, uint32_t* packed, const uint8_t* turn, uint64_t key,
                           const uint8_t* second, size_t bytes);
  // Turns a + b + c into a + 2·b, which are vectors of signs again.
  void (*carry_signs)(uint8_t* a, uint8_t* b, const uint8_t* c, size_t bytes);

  // Return the sums of squares of what they write.
  T (*tape_bind)(const TapeStep<T>& step);
  Pair (*tape_pull)(const TapePullback<T>& step);
  // The dot product of x with the conjugate of y, as real vectors.
  double (*conjugate_dot)(const T* x, const T* y, size_t blocks);
  // out = the shuffle of x, in the usual layout.
  void (*shuffle_bins)(T* out, const T* x, BlockShuffle shuffle, size_t blocks);

  // out = the sum of the addends, of which it may be one. Returns its sum of squares.
  T (*add_up)(T* out, const Addend<T>* addends, size_t count, size_t n);
};

struct ProjectionLoop {
  size_t rows;  // of signs, that one call takes
  // sum[i] += Σ ±factors[k] over those rows, with a minus where bit k of signs[i] is set. `n` is a
  // multiple of 16.
  void (*add_rows)(float* sum, const float* factors, const uint32_t* signs, size_t n);
};

constexpr size_t kSpareKeys = 16;

struct InstructionSet {
  const char* name;
  Loops<float> float32;
  Loops<double> float64;
  // Sorts keys that have room for kSpareKeys more after them. It is null where the registers are so
  // narrow that a radix sort is faster.
  void (*sort_keys)(uint32_t* keys, size_t count);
  ProjectionLoop projection;
};

// The best that this CPU has, or a lower one that DTK_SIMD names.
const InstructionSet& instruction_set();

template <class T>
const Loops<T>& loops();

}  // namespace dtk::cpu
