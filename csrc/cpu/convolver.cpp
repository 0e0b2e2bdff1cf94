#include "cpu/convolver.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "cpu/memory.hpp"

namespace dtk::cpu {

template <class T>
Convolver<T>::Convolver(size_t dim, uint64_t seed)
    : dim_(dim),
      stride_(padded<T>(dim + dim % 2)),
      packed_(dim % 2 == 0),
      forward_(packed_ ? Plan<T>::kForward : Plan<T>::kRealToComplex, packed_ ? dim / 2 : dim),
      backward_(packed_ ? Plan<T>::kBackward : Plan<T>::kComplexToReal, packed_ ? dim / 2 : dim),
      shuffles_{coordinate_shuffle(dim, seed, kLeft), coordinate_shuffle(dim, seed, kRight)},
      right_undone_(dim) {
  for (uint32_t i = 0; i < dim; ++i) right_undone_[shuffles_[kRight][i]] = i;
  // (1 + e^(-2πik / bins)) / 4 for the lower half of the bins.
  const size_t count = packed_ ? dim / 4 + 1 : 0;
  twiddles_.resize(2 * count);
  for (size_t k = 0; k < count; ++k) {
    const double angle = -4 * M_PI * double(k) / double(dim);
    twiddles_[2 * k] = T((1 + std::cos(angle)) / 4);
    twiddles_[2 * k + 1] = T(std::sin(angle) / 4);
  }
}

template <class T>
void Convolver<T>::transform(Side side, const T* x, T* spectrum, T* scratch,
                             const T* upcoming) const {
  loops_.gather(scratch, x, shuffles_[side].data(), dim_, upcoming);
  forward_.run(scratch, spectrum);
}

template <class T>
double Convolver<T>::convolve(const T* left, const T* right, double gain, T* out,
                              T* scratch) const {
  const double norm = multiply(left, right, gain, scratch, out);
  backward(scratch, out);
  return norm;
}

template <class T>
double Convolver<T>::multiply(const T* left, const T* right, double gain, T* product,
                              const T* upcoming) const {
  const T factor = T(gain / round_trip());
  const T squares = packed_ ? loops_.multiply_packed(product, left, right, twiddles_.data(), factor,
                                                     dim_ / 2, upcoming)
                            : loops_.multiply(product, left, right, factor, dim_ / 2 + 1);
  return std::sqrt(squares * round_trip());
}

template <class T>
double Convolver<T>::convolve(const T* left, UpSpectrum<T> right, double gain, T* out,
                              T* scratch) const {
  if (!packed_) {
    loops_.add_scaled(right.total, right.to_total, right.s, spectrum_length());
    loops_.combine(scratch, right.of_s, right.s, right.of_x, right.x, spectrum_length());
    return convolve(left, scratch, gain, out, scratch);
  }
  right.of_s = T(right.of_s * gain / round_trip());
  right.of_x = T(right.of_x * gain / round_trip());
  const T squares = loops_.multiply_up(scratch, left, right, twiddles_.data(), dim_ / 2);
  backward(scratch, out);
  return std::sqrt(squares * round_trip());
}

template <class T>
void Convolver<T>::restore_right(T* spectrum, T* out, T* scratch) const {
  backward(spectrum, scratch);
  loops_.gather(out, scratch, right_undone_.data(), dim_, nullptr);
}

template <class T>
std::vector<size_t> Convolver<T>::batch(const T* u, const int64_t* u_rows, const T* v,
                                        const int64_t* v_rows, size_t count, const Job& job,
                                        T* out) const {
  std::mutex lock;
  std::vector<size_t> doubtful;
  const size_t cost = 32 * dim_;
  run_parallel(job, count, double(count) * double(cost), [&](WorkerContext& worker) {
    const Buffer<T> left(stride_), right(stride_), result(stride_), scratch(stride_);
    int64_t u_row = -1, v_row = -1;  // a broadcast operand is transformed once
    for (size_t i; worker.next(i); worker.tick(cost)) {
      // Each gather fetches the operand of the next, which would otherwise miss on every line.
      const T *next_v = v + v_rows[i] * dim_,
              *next_u = u + u_rows[std::min(i + 1, count - 1)] * dim_;
      if (u_row != u_rows[i])
        transform(kLeft, u + u_rows[i] * dim_, left.get(), scratch.get(), next_v);
      if (v_row != v_rows[i]) transform(kRight, next_v, right.get(), scratch.get(), next_u);
      u_row = u_rows[i];
      v_row = v_rows[i];
      const double norm = convolve(left.get(), right.get(), 1, result.get(), scratch.get());
      std::copy_n(result.get(), dim_, out + i * dim_);
      if (std::isfinite(norm) && norm > 0) continue;
      const std::lock_guard guard(lock);
      doubtful.push_back(i);
    }
  });
  std::sort(doubtful.begin(), doubtful.end());
  return doubtful;
}

template class Convolver<float>;
template class Convolver<double>;

}  // namespace dtk::cpu
