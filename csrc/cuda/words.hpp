// Projects pretrained word vectors on the current device. Only their own few numbers are sent.
#pragma once

#include <bitset>
#include <string>
#include <vector>

#include "cuda/engine.hpp"
#include "cuda/projection.hpp"
#include "cuda/runtime.hpp"

namespace dtk::cuda {

// Row k is the spectral label "(k)", whichever the method.
inline std::vector<SignRow> sign_rows(const Settings& settings, size_t width) {
  std::vector<SignRow> rows;
  for (size_t k = 0; k < width; ++k) {
    const uint64_t key = label_key(label_hash("(" + std::to_string(k) + ")"), settings.seed);
    size_t negative = 0;
    for (size_t first = 0; first < settings.dim; first += 64) {
      const size_t spare_bits = first + 64 > settings.dim ? first + 64 - settings.dim : 0;
      negative += std::bitset<64>(stream(key, first / 64) << spare_bits).count();
    }
    rows.push_back({key, double(settings.dim) - 2 * double(negative)});
  }
  return rows;
}

template <class T>
class WordProjector {
 public:
  explicit WordProjector(const Settings& settings) : settings_(settings) {}

  // A table for the vectors, if the caller has none. It lasts until this is called again.
  T* own_table(size_t words, cudaStream_t stream) {
    table_.reserve(words * settings_.dim * sizeof(T), stream);
    return table_.as<T>();
  }

  // Writes each word's vector, and waits. Returns whether each has a direction, or else is zero.
  std::vector<bool> project(const Pretrained& words, T* out, cudaStream_t stream) {
    if (words.count == 0) return {};
    if (words.width != width_) {
      const std::vector<SignRow> rows = sign_rows(settings_, words.width);
      upload(signs_, rows.data(), rows.size() * sizeof(SignRow), stream);
      width_ = words.width;
    }
    const size_t flag_bytes = words.count * sizeof(int);
    upload(pretrained_, words.vectors, words.count * words.width * sizeof(float), stream);
    is_zero_.reserve(flag_bytes, stream);
    const Projection<T> projection{uint32_t(words.count),
                                   uint32_t(words.width),
                                   uint32_t(settings_.dim),
                                   signs_.as<SignRow>(),
                                   pretrained_.as<float>(),
                                   is_zero_.as<int>(),
                                   out};
    check(launch_projection(projection, stream), "launching a projection");
    download(downloaded_, is_zero_.as(), flag_bytes, stream);
    check(cudaStreamSynchronize(stream), "the GPU's work");
    std::vector<bool> has_direction(words.count);
    for (size_t i = 0; i < words.count; ++i) has_direction[i] = !downloaded_.as<int>()[i];
    return has_direction;
  }

 private:
  const Settings& settings_;
  size_t width_ = 0;  // of signs_
  DeviceMemory signs_, pretrained_, is_zero_, table_;
  PinnedMemory downloaded_;
};

}  // namespace dtk::cuda
