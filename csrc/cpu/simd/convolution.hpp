// What a shuffled convolution does between its FFTs. Complex numbers are interleaved, as in FFTW.
#pragma once

#include "cpu/loops.hpp"
#include "cpu/simd/vector.hpp"

namespace dtk::cpu {
namespace {

// Plain loads: on Skylake, gather instructions took two to three times as long.
template <class T>
void gather(T* __restrict out, const T* __restrict x, const uint32_t* __restrict order, size_t n,
            const T* upcoming) {
  constexpr size_t kLine = 64 / sizeof(T), kStep = 16 / sizeof(T);
  size_t i = 0;
  for (; i + kLine <= n; i += kLine) {
    if (upcoming) __builtin_prefetch(upcoming + i, 0, 2);
    for (size_t j = 0; j < kLine; j += kStep) {
      const auto first = load<uint64_t>(order + i + j);  // two indices in one load
      if constexpr (kStep == 4) {
        const auto second = load<uint64_t>(order + i + j + 2);
        store(out + i + j,
              Vec<T, 4>{x[uint32_t(first)], x[first >> 32], x[uint32_t(second)], x[second >> 32]});
      } else {
        store(out + i + j, Vec<T, 2>{x[uint32_t(first)], x[first >> 32]});
      }
    }
  }
  for (; i < n; ++i) out[i] = x[order[i]];
}

// N bins as they lie in memory.
template <class V>
struct Interleaved {
  V first, second;
};

// N bins with their real and imaginary parts in registers of their own. Shuffles that cross 128-bit
// lanes are slow, so the bins take the order that needs none, or if kFalling, its reverse.
template <class T, size_t N, bool kFalling = false>
struct Run {
  using V = Vec<T, N>;

  static Interleaved<V> fetch(const T* bins) { return {load<V>(bins), load<V>(bins + N)}; }
  static Complex<V> split(Interleaved<V> bins) {
    if constexpr (N == 1) {
      return {bins.first, bins.second};
    } else {
      return {turn_lanes(pick<Part<0>>(bins.first, bins.second)),
              turn_lanes(pick<Part<1>>(bins.first, bins.second))};
    }
  }
  static Complex<V> read(const T* bins) { return split(fetch(bins)); }

  static void write(T* bins, Complex<V> z) {
    if constexpr (N == 1) {
      store(bins, z);
    } else {
      const V real = turn_lanes(z.real), imaginary = turn_lanes(z.imaginary);
      store(bins, pick<Half<0>>(real, imaginary));
      store(bins + N, pick<Half<1>>(real, imaginary));
    }
  }

 private:
  static constexpr size_t kLane = 16 / sizeof(T);  // numbers in a lane

  static V turn_lanes(V values) { return kFalling ? pick<LanesReversed>(values, values) : values; }
  struct LanesReversed {
    static constexpr size_t source(size_t i) { return N - kLane - i / kLane * kLane + i % kLane; }
  };
  static constexpr size_t turned(size_t i) { return kFalling ? kLane - 1 - i : i; }
  template <size_t kImaginary>
  struct Part {
    static constexpr size_t source(size_t i) {
      const size_t number = 2 * turned(i % kLane) + kImaginary;
      return number / kLane * N + i / kLane * kLane + number % kLane;
    }
  };
  template <size_t kHalf>
  struct Half {
    static constexpr size_t source(size_t i) {
      return i % 2 * N + i / kLane * kLane + turned((kHalf * kLane + i % kLane) / 2);
    }
  };
};

template <class T>
T multiply(T* out, const T* a, const T* b, T gain, size_t bins) {
  size_t k = 0;
  const auto run = [&](auto squares) {
    constexpr size_t kBins = kLanes<decltype(squares)>;
    using R = Run<T, kBins>;
    for (; k + kBins <= bins; k += kBins) {
      const auto product = R::read(a + 2 * k) * R::read(b + 2 * k) * gain;
      R::write(out + 2 * k, product);
      squares += product.real * product.real + product.imaginary * product.imaginary;
    }
    return sum_lanes(squares);
  };
  const T squares = run(Vec<T>{});
  return squares + run(Vec<T, 1>{});
}

// With m = bins - k and t = twiddles[k], c = t · (a[k] - conj a[m]) · (b[k] - conj b[m]) gives
// out[k] = a[k]·b[k] - c and out[m] = a[m]·b[m] - conj c.
//
// fetch_b(k, bins) sets `bins` to those of b from k on. It is called once for each bin.
template <class T, class FetchB>
T packed_product(T* out, const T* a, FetchB fetch_b, const T* twiddles, size_t bins) {
  // `low` and `high` are the first bins of two runs that mirror each other.
  const auto mirror = [&](size_t low, size_t high, auto& squares) {
    using V = std::remove_reference_t<decltype(squares)>;
    using Low = Run<T, kLanes<V>>;
    using High = Run<T, kLanes<V>, true>;
    const auto less_conjugate = [](Complex<V> x, Complex<V> y) {
      return Complex<V>{x.real - y.real, x.imaginary + y.imaginary};
    };
    Interleaved<V> fetched;
    fetch_b(low, fetched);
    const auto a_low = Low::read(a + 2 * low), b_low = Low::split(fetched);
    if (kLanes<V> > 1 || high != low) fetch_b(high, fetched);
    const auto a_high = High::read(a + 2 * high), b_high = High::split(fetched);
    const auto t = Low::read(twiddles + 2 * low);
    const auto c = less_conjugate(a_low, a_high) * less_conjugate(b_low, b_high) * t;
    const auto out_low = a_low * b_low - c, out_high = less_conjugate(a_high * b_high, c);
    Low::write(out + 2 * low, out_low);
    High::write(out + 2 * high, out_high);
    squares += out_low.real * out_low.real + out_low.imaginary * out_low.imaginary +
               (out_high.real * out_high.real + out_high.imaginary * out_high.imaginary);
  };
  Vec<T> squares{};
  Vec<T, 1> rest{};
  mirror(0, 0, rest);
  size_t low = 1, high_end = bins;
  for (; low + 2 * kWidth<T> <= high_end; low += kWidth<T>, high_end -= kWidth<T>) {
    mirror(low, high_end - kWidth<T>, squares);
  }
  for (; low < high_end; ++low, --high_end) mirror(low, high_end - 1, rest);
  return sum_lanes(squares) + rest[0];
}

template <class T>
__attribute__((flatten)) T multiply_packed(T* out, const T* a, const T* b, const T* twiddles,
                                           T gain, size_t bins, const T* upcoming) {
  const auto fetch_b = [=](size_t k, auto& fetched) {
    using V = decltype(fetched.first);
    for (size_t byte = 0; upcoming && byte < 2 * sizeof(V); byte += 64) {
      __builtin_prefetch(upcoming + 2 * k + byte / sizeof(T), 0, 2);
    }
    fetched = {gain * load<V>(b + 2 * k), gain * load<V>(b + 2 * k + kLanes<V>)};
  };
  return packed_product(out, a, fetch_b, twiddles, bins);
}

template <class T>
__attribute__((flatten)) T multiply_up(T* out, const T* a, const UpSpectrum<T>& b,
                                       const T* twiddles, size_t bins) {
  const auto fetch_b = [b](size_t k, auto& fetched) {
    using V = decltype(fetched.first);
    const auto up_at = [&](size_t i) {
      const V s = load<V>(b.s + i);
      store(b.total + i, load<V>(b.total + i) + b.to_total * s);
      return b.of_s * s + b.of_x * load<V>(b.x + i);
    };
    fetched = {up_at(2 * k), up_at(2 * k + kLanes<V>)};
  };
  return packed_product(out, a, fetch_b, twiddles, bins);
}

}  // namespace
}  // namespace dtk::cpu
