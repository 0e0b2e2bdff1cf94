#include "cpu/projection.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>

#include "hash.hpp"

namespace dtk::cpu {
namespace {

std::atomic<uint64_t> projections_made{0};

// Adds the squares in the order of NumPy's pairwise sum, on which the vectors' last bits depend.
// The depth of its calls is the logarithm of n.
template <class T>
T sum_of_squares(const T* x, size_t n) {
  constexpr size_t kLanes = 8, kStretch = 128;
  if (n > kStretch) {
    const size_t half = n / 2 / kLanes * kLanes;
    return sum_of_squares(x, half) + sum_of_squares(x + half, n - half);
  }
  T lanes[kLanes] = {};
  for (; n >= kLanes; x += kLanes, n -= kLanes) {
    for (size_t k = 0; k < kLanes; ++k) lanes[k] += x[k] * x[k];
  }
  T sum = ((lanes[0] + lanes[1]) + (lanes[2] + lanes[3])) +
          ((lanes[4] + lanes[5]) + (lanes[6] + lanes[7]));
  for (size_t i = 0; i < n; ++i) sum += x[i] * x[i];
  return sum;
}

}  // namespace

Projection::Projection(const float* matrix, size_t words, size_t width, size_t dim, uint64_t seed)
    : loop_(instruction_set().projection),
      matrix_(matrix),
      width_(width),
      dim_(dim),
      stride_(padded<float>(dim)),
      groups_((width + loop_.rows - 1) / loop_.rows),
      serial_(projections_made++),
      signs_(groups_ * stride_),
      sums_(width),
      directions_(words) {
  for (size_t k = 0; k < width; ++k) {
    const uint64_t key = label_key(label_hash("(" + std::to_string(k) + ")"), seed);
    uint32_t* group = signs_.get() + k / loop_.rows * stride_;
    const size_t position = k % loop_.rows;
    size_t negative = 0;
    for (size_t first = 0; first < dim; first += 64) {
      uint64_t bits = stream(key, first / 64);
      for (size_t i = first; i < std::min(first + 64, dim); ++i, bits >>= 1) {
        group[i] |= uint32_t(bits & 1) << position;
        negative += bits & 1;
      }
    }
    sums_[k] = double(dim) - 2 * double(negative);
  }
}

// The word's numbers, rounded to whole ones that add up exactly in a float, in any order. Zeros
// fill the last group.
std::vector<float> Projection::factors_of(size_t word) const {
  const float* x = matrix_ + word * width_;
  float peak = 0;
  for (size_t k = 0; k < width_; ++k) peak = std::max(peak, std::abs(x[k]));
  std::vector<float> factors(groups_ * loop_.rows);
  if (peak == 0) return factors;
  const double largest = double((size_t(1) << 24) / width_);
  for (size_t k = 0; k < width_; ++k) factors[k] = float(std::rint(x[k] / double(peak) * largest));
  return factors;
}

// The first `length` coordinates of the sum of each row of signs times its factor.
Buffer<float> Projection::add_up(const std::vector<float>& factors, size_t length) const {
  Buffer<float> sum(padded<float>(length));
  for (size_t group = 0; group < groups_; ++group) {
    loop_.add_rows(sum.get(), &factors[group * loop_.rows], signs_.get() + group * stride_,
                   padded<float>(length));
  }
  return sum;
}

// Whether any two coordinates of the word's sum differ. As a rule the first few show it.
bool Projection::varies(size_t word) const {
  const std::vector<float> factors = factors_of(word);
  for (const size_t length : {std::min(dim_, padded<float>(1)), dim_}) {
    const Buffer<float> sum = add_up(factors, length);
    if (size_t(std::count(sum.get(), sum.get() + length, *sum.get())) < length) return true;
  }
  return false;
}

bool Projection::has_direction(size_t word) const {
  std::atomic<Direction>& known = directions_[word];
  if (known.load(std::memory_order_relaxed) == kUnknown) {
    known.store(varies(word) ? kSome : kNone, std::memory_order_relaxed);
  }
  return known.load(std::memory_order_relaxed) == kSome;
}

template <class T>
void Projection::project(size_t word, T* out) const {
  const std::vector<float> factors = factors_of(word);
  const Buffer<float> sum = add_up(factors, dim_);
  const T mean =
      T(std::inner_product(sums_.begin(), sums_.end(), factors.begin(), 0.0) / double(dim_));
  for (size_t i = 0; i < dim_; ++i) out[i] = T(sum.get()[i]) - mean;
  const T norm = std::sqrt(sum_of_squares(out, dim_));
  if (norm == 0) return;
  for (size_t i = 0; i < dim_; ++i) out[i] /= norm;
}

template void Projection::project(size_t, float*) const;
template void Projection::project(size_t, double*) const;

}  // namespace dtk::cpu
