// The fused loops for whole productions and hashed labels, over a forest, one row to a thread.
#include "encoder.hpp"

#include <algorithm>
#include <mutex>

#include "cpu/convolution_method.hpp"
#include "cpu/denormals.hpp"
#include "cpu/spectral_method.hpp"

namespace dtk::cpu {
namespace {

// How far a method looks ahead. It suits the number of cells in ReuseCounter.
constexpr size_t kWindowNodes = 1 << 19;

template <class Method, class T = typename Method::Scalar>
class CpuEncoder final : public Encoder<T> {
 public:
  explicit CpuEncoder(const Settings& settings) : settings_(settings), method_(settings) {}

  std::vector<RowOutOfRange> encode(const Forest& forest, const Job& job, T* out,
                                    RowMeasure* measures) override {
    const std::vector<uint64_t> keys = label_keys(settings_, forest.vocabulary);
    const size_t dim = settings_.dim;
    std::mutex lock;
    std::vector<RowOutOfRange> failures;
    const auto& starts = forest.starts;
    for (size_t first = 0, last = 0; first < forest.rows(); first = last) {
      while (last < forest.rows() && starts[last] - starts[first] < kWindowNodes) ++last;
      if (first > 0 && job.poll) job.poll();
      method_.look_ahead(forest, first, last, keys, job);
      const size_t steps = starts[last] - starts[first] + last - first;
      const double cost = double(steps) * double(dim * Method::kCostPerCoordinate);
      run_parallel(job, last - first, cost, [&](WorkerContext& worker) {
        const Denormals flushed(Denormals::kFlush);
        typename Method::Binding binding(method_, keys, worker);
        Recursion recursion(binding);
        for (size_t item; worker.next(item); worker.tick(dim)) {
          const size_t r = first + item;
          binding.start(forest, r);
          recursion.run(forest, r);
          if (const auto log10_norm =
                  binding.finish(out + r * dim, measures ? measures + r : nullptr)) {
            const std::lock_guard guard(lock);
            failures.push_back({r, *log10_norm});
          }
        }
      });
    }
    std::sort(failures.begin(), failures.end(), [](auto& a, auto& b) { return a.row < b.row; });
    return failures;
  }

 private:
  Settings settings_;
  Method method_;
};

}  // namespace

template <class T>
std::unique_ptr<Encoder<T>> make_encoder(const Settings& settings) {
  check(settings);
  if (settings.weights.is_partial()) throw std::invalid_argument("the kernel has no fused loops");
  switch (settings.method) {
    case Method::kConvolution:
      return std::make_unique<CpuEncoder<ConvolutionMethod<T>>>(settings);
    case Method::kSpectral:
      return std::make_unique<CpuEncoder<SpectralMethod<T>>>(settings);
  }
  unknown_method();
}

template std::unique_ptr<Encoder<float>> make_encoder(const Settings&);
template std::unique_ptr<Encoder<double>> make_encoder(const Settings&);

}  // namespace dtk::cpu
