// Shares out the rows of a forest among threads, for the forward and the backward pass.
#include "differentiable.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>

#include "cpu/adjoint.hpp"
#include "cpu/denormals.hpp"
#include "cpu/forward_pass.hpp"
#include "cpu/kept_pass.hpp"
#include "cpu/plan_runner.hpp"
#include "cpu/scratch_pool.hpp"
#include "plan/planner.hpp"

namespace dtk::cpu {
namespace {

template <class Algebra, class T = typename Algebra::Scalar>
class CpuDifferentiable final : public Differentiable<T> {
 public:
  CpuDifferentiable(const Settings& settings, size_t recorded_bytes)
      : settings_(settings),
        algebra_(settings),
        cache_(algebra_.padded_length() * sizeof(T), settings.cache_bytes),
        pool_(algebra_.padded_length() * sizeof(T), recorded_bytes),
        room_to_record_(recorded_bytes) {}

  std::vector<RowOutOfRange> forward(const Forest& forest, const Supplied<T>& supplied,
                                     const Job& job, T* out, RowMeasure* measures,
                                     Recording* recording) override {
    const SharedPass<Algebra> call{settings_, algebra_, cache_, forest, supplied, {}};
    ForwardOutputs<T> outputs{out, measures, {}, {}};
    auto kept = recording ? std::make_unique<Kept>(forest, job.threads, room_to_record_) : nullptr;
    if (kept && kept->choose_rows(call, recording->wants, pool_)) {
      run_parallel(job, kept->parts.size(), cost(forest.labels.size()), [&](WorkerContext& worker) {
        for (size_t i; worker.next(i);) {
          Part& part = kept->parts[i];
          ForwardPass<Algebra> pass(call, outputs, *part.scratch, worker);
          for (size_t r = part.first_row; r < part.end_row; ++r) {
            pass.run(r, kept->holds[r] ? &part.recorded.emplace_back() : nullptr, recording->wants);
          }
          part.learned = pass.take_learned();
        }
      });
      recording->rows = size_t(std::count(kept->holds.begin(), kept->holds.end(), true));
      recording->contents = std::move(kept);
    } else {
      kept.reset();
      run_parallel(job, forest.rows(), cost(forest.labels.size()), [&](WorkerContext& worker) {
        const auto scratch = pool_.borrow();
        ForwardPass<Algebra> pass(call, outputs, *scratch, worker);
        for (size_t r; worker.next(r);) pass.run(r, nullptr, {});
      });
    }
    auto& failures = outputs.failures;
    std::sort(failures.begin(), failures.end(), [](auto& a, auto& b) { return a.row < b.row; });
    return std::move(failures);
  }

  // The rows are cut into one part for each thread beforehand, and the parts are summed in order.
  // So the bits depend on the number of threads, but not on their timing.
  bool backward(const Forest& forest, const Supplied<T>& supplied, const T* directions,
                const Job& job, const Gradients<T>& gradients, Recording* recording) override {
    const SharedPass<Algebra> call{settings_, algebra_, cache_, forest, supplied, gradients};
    std::unique_ptr<Kept> kept;
    if (recording && recording->contents) {
      kept.reset(static_cast<Kept*>(recording->contents.release()));
      recording->rows = 0;
    } else {
      kept = std::make_unique<Kept>(forest, job.threads, room_to_record_);
    }
    std::vector<Part>& parts = kept->parts;
    const plan::Wanted wanted{bool(gradients.labels), bool(gradients.words), bool(gradients.terms),
                              gradients.holds_norm};
    std::atomic<bool> finite{true};
    run_parallel(job, parts.size(), 3 * cost(forest.labels.size()), [&](WorkerContext& worker) {
      const Denormals flushed(Denormals::kFlush);
      for (size_t i; worker.next(i);) {
        Part& part = parts[i];
        if (!part.scratch) part.scratch = pool_.borrow();
        Adjoint<Algebra> adjoint(call, *part.scratch, worker, part.sums, std::move(part.learned));
        const Tables tables{nullptr, nullptr, directions, &part.sums};
        std::optional<PlanRunner<Algebra>> runner;
        // The last row comes first, since it is the likeliest to be in the processor's cache.
        for (size_t r = part.end_row; r-- > part.first_row; worker.tick(settings_.dim)) {
          if (kept->holds[r]) {
            adjoint.run(std::move(part.recorded.back()), r, directions);
            part.recorded.pop_back();
          } else if (fits_tape(call, r)) {
            adjoint.run(adjoint.compute_again(r), r, directions);
          } else {
            if (!runner) runner.emplace(call, tables, *part.scratch, worker);
            if (runner->run(plan::plan_backward(task_of(call), wanted, r, r + 1))) finite = false;
          }
        }
        if (!adjoint.is_finite()) finite = false;
      }
    });

    std::set<int64_t> met;
    for (const Part& part : parts) {
      for (const auto& entry : part.sums) met.insert(entry.first);
    }
    const std::vector<int64_t> rows(met.begin(), met.end());
    run_parallel(job, rows.size(), cost(rows.size()), [&](WorkerContext& worker) {
      const Denormals flushed(Denormals::kFlush);
      const auto scratch = pool_.borrow();
      Leaves<Algebra> leaves(call, *scratch);
      for (size_t i; worker.next(i); worker.tick(size_t(cost(2)))) {
        if (!finish_label(call, parts, rows[i], leaves, *scratch)) finite = false;
      }
    });
    return finite;
  }

 private:
  using Tables = typename PlanRunner<Algebra>::Tables;
  using Kept = KeptPass<Algebra>;
  using Part = typename Kept::Part;

  double cost(size_t steps) const {
    return double(steps) * double(settings_.dim * Algebra::kCostPerCoordinate);
  }

  bool finish_label(const SharedPass<Algebra>& call, const std::vector<Part>& parts, int64_t row,
                    Leaves<Algebra>& leaves, Scratch& scratch) const {
    const auto add_parts = [&](Pin LabelSum::* which, T* sum, size_t length) {
      for (const Part& part : parts) {
        const auto found = part.sums.find(row);
        if (found == part.sums.end() || !(found->second.*which)) continue;
        loops<T>().combine(sum, 1, sum, 1, (found->second.*which).template data<T>(), length);
      }
    };
    const Pin head = scratch.take(), spare = scratch.take(), x = scratch.take();
    const Value<T> separator = leaves.separator();
    T *of_head = head.data<T>(), *of_x = x.data<T>(), *work = leaves.work();
    std::fill_n(of_head, algebra_.padded_length(), T(0));
    add_parts(&LabelSum::of_head, of_head, algebra_.padded_length());
    algebra_.settle_head(of_head, work);
    Pullback<T> pull{};
    pull.g = of_head;
    pull.of_left = of_x;
    pull.left_gain = 1;
    algebra_.pull({of_x}, separator.factor, pull, work, spare.data<T>());
    add_parts(&LabelSum::of_x, of_x, algebra_.length());
    return write_gradient(call, 1, of_x, work, call.wanted.labels + size_t(row) * settings_.dim);
  }

  Settings settings_;
  Algebra algebra_;
  Cache cache_;
  ScratchPool pool_;
  std::atomic<size_t> room_to_record_;
};

}  // namespace

template <class T>
std::unique_ptr<Differentiable<T>> make_differentiable(const Settings& settings,
                                                       size_t recorded_bytes) {
  check(settings);
  switch (settings.method) {
    case Method::kConvolution:
      return std::make_unique<CpuDifferentiable<ConvolutionAlgebra<T>>>(settings, recorded_bytes);
    case Method::kSpectral:
      return std::make_unique<CpuDifferentiable<SpectralAlgebra<T>>>(settings, recorded_bytes);
  }
  unknown_method();
}

template std::unique_ptr<Differentiable<float>> make_differentiable(const Settings&, size_t);
template std::unique_ptr<Differentiable<double>> make_differentiable(const Settings&, size_t);

}  // namespace dtk::cpu
