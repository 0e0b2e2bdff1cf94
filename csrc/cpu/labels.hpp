// Hashed label vectors. They need no FFTW.
#pragma once

#include <cmath>

#include "cpu/loops.hpp"
#include "encoder.hpp"

namespace dtk::cpu {

// For the convolution method.
template <class T>
void draw_label(uint64_t seed, uint64_t key, size_t dim, T* out) {
  if (seed == 0) {
    loops<T>().gaussian_label(out, uint32_t(key), dim);
  } else {
    loops<T>().centred_label(out, key, dim);
  }
}

// For the spectral method.
template <class T>
void draw_sign_label(uint64_t key, size_t dim, T* out) {
  const T size = T(1 / std::sqrt(double(dim)));
  for (size_t i = 0; i < dim; ++i) out[i] = stream_bit(key, i) ? -size : size;
}

// For either method, in the output's layout and scale.
template <class T>
void label_vector(const Settings& settings, uint64_t key, T* out) {
  switch (settings.method) {
    case Method::kConvolution:
      return draw_label(settings.seed, key, settings.dim, out);
    case Method::kSpectral:
      return draw_sign_label(key, settings.dim, out);
  }
  unknown_method();
}

}  // namespace dtk::cpu
