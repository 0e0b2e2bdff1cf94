// The tables of coordinates that the kernels gather through. kernels.hpp says which is which.
#pragma once

#include <vector>

#include "cuda/kernels.hpp"
#include "encoder.hpp"

namespace dtk::cuda {

// The gradient of u in u[P] ⋆ w is (g reversed ⋆ w)[-P⁻¹].
inline std::vector<uint32_t> convolution_orders(size_t dim, uint64_t seed) {
  std::vector<uint32_t> orders(kOrders * dim);
  for (Side side : {kLeft, kRight}) {
    const std::vector<uint32_t> shuffle = coordinate_shuffle(dim, seed, side);
    for (uint32_t i = 0; i < dim; ++i) {
      const uint32_t opposite = uint32_t((dim - i) % dim);
      orders[(side == kLeft ? kFirst : kSecond) * dim + i] = shuffle[i];
      orders[kReversed * dim + i] = opposite;
      orders[(kResult + kBind) * dim + i] = i;
      orders[(kResult + (side == kLeft ? kPullLeft : kPullRight)) * dim + shuffle[i]] = opposite;
    }
  }
  return orders;
}

// Bin i of a product is u[L(i)]·v[R(i)], so bin L(i) of u's gradient is g[i]·conj v[R(i)].
inline std::vector<uint32_t> spectral_orders(size_t dim, uint64_t seed) {
  const BinShuffle shuffles[] = {bin_shuffle(dim, seed, kLeft), bin_shuffle(dim, seed, kRight)};
  const auto source = [&](Side side, size_t bin) {
    return shuffles[side].sources[bin / kBlockBins] * kBlockBins + shuffles[side].lanes[bin];
  };
  std::vector<uint32_t> orders(kOrders * dim);
  const auto set = [&](Mode mode, size_t bin, size_t a, size_t b) {
    orders[2 * mode * dim + bin] = uint32_t(a / kBlockBins * kBlockReals + a % kBlockBins);
    orders[(2 * mode + 1) * dim + bin] = uint32_t(b / kBlockBins * kBlockReals + b % kBlockBins);
  };
  for (size_t bin = 0; bin < dim / 2; ++bin) {
    const size_t left = source(kLeft, bin), right = source(kRight, bin);
    set(kBind, bin, left, right);
    set(kPullLeft, left, bin, right);
    set(kPullRight, right, bin, left);
  }
  return orders;
}

inline std::vector<uint32_t> orders_for(const Settings& settings) {
  switch (settings.method) {
    case Method::kConvolution:
      return convolution_orders(settings.dim, settings.seed);
    case Method::kSpectral:
      return spectral_orders(settings.dim, settings.seed);
  }
  unknown_method();
}

}  // namespace dtk::cuda
