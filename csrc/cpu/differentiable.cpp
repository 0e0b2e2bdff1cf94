// Shares out the rows of a forest among threads. A row goes on a tape if it can, or else is
// planned.
#include "differentiable.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>

#include "cpu/adjoint.hpp"
#include "cpu/denormals.hpp"
#include "cpu/plan_runner.hpp"
#include "plan/planner.hpp"

namespace dtk::cpu {
namespace {

// Keeps scratch memory from call to call, since fresh pages would cost as much as the arithmetic.
class ScratchPool {
 public:
  struct GiveBack {
    ScratchPool* pool;
    void operator()(Scratch* scratch) const {
      std::unique_ptr<Scratch> owned(scratch);
      if (scratch->bytes() > kKeptBytes) return;
      const std::lock_guard guard(pool->lock_);
      pool->idle_.push_back(std::move(owned));
    }
  };
  using Loan = std::unique_ptr<Scratch, GiveBack>;

  explicit ScratchPool(size_t slot_bytes) : slot_bytes_(slot_bytes) {}

  Loan borrow() {
    const std::lock_guard guard(lock_);
    if (idle_.empty()) return {new Scratch(slot_bytes_), {this}};
    Loan loan(idle_.back().release(), {this});
    idle_.pop_back();
    return loan;
  }

 private:
  static constexpr size_t kKeptBytes = 32 << 20;
  size_t slot_bytes_;
  ForkSafeMutex lock_;
  std::vector<std::unique_ptr<Scratch>> idle_;
};

template <class Algebra, class T = typename Algebra::Scalar>
class CpuDifferentiable final : public Differentiable<T> {
 public:
  explicit CpuDifferentiable(const Settings& settings)
      : settings_(settings),
        algebra_(settings),
        cache_(algebra_.padded_length() * sizeof(T), settings.cache_bytes),
        pool_(algebra_.padded_length() * sizeof(T)) {}

  std::vector<RowOutOfRange> forward(const Forest& forest, const Supplied<T>& supplied,
                                     const Job& job, T* out) override {
    const SharedPass<Algebra> call{settings_, algebra_, cache_, forest, supplied, {}};
    std::mutex lock;
    std::vector<RowOutOfRange> failures;
    run_parallel(job, forest.rows(), cost(forest.labels.size()), [&](WorkerContext& worker) {
      const Denormals flushed(Denormals::kFlush);
      const auto scratch = pool_.borrow();
      Leaves<Algebra> leaves(call, *scratch);
      Tape<Algebra> tape(call, leaves, *scratch, worker, false);
      std::optional<PlanRunner<Algebra>> runner;
      for (size_t r; worker.next(r); worker.tick(settings_.dim)) {
        std::optional<double> log10_norm;
        if (fits_tape(call, r)) {
          tape.run(r);
          log10_norm = tape.total().finish(supplied.weights.scale * algebra_.unit(),
                                           settings_.normalize, out + r * settings_.dim);
          if (leaves.met_non_finite()) log10_norm = NAN;
        } else {
          if (!runner) runner.emplace(call, Tables{out, nullptr, nullptr}, *scratch, worker);
          log10_norm = runner->run(plan::plan_forward(task_of(call), r, r + 1));
        }
        if (!log10_norm) continue;
        const std::lock_guard guard(lock);
        failures.push_back({r, *log10_norm});
      }
    });
    std::sort(failures.begin(), failures.end(), [](auto& a, auto& b) { return a.row < b.row; });
    return failures;
  }

  // The rows are cut into one part for each thread beforehand, and the parts are summed in order.
  // So the bits depend on the number of threads, but not on their timing.
  bool backward(const Forest& forest, const Supplied<T>& supplied, const T* directions,
                const Job& job, const Gradients<T>& gradients) override {
    const SharedPass<Algebra> call{settings_, algebra_, cache_, forest, supplied, gradients};
    std::vector<Part> parts(std::min(job.threads, forest.rows()));
    const auto first_row = [&](size_t part) {
      const size_t node = forest.labels.size() * part / parts.size();
      const auto row = std::lower_bound(forest.starts.begin(), forest.starts.end(), node);
      return size_t(row - forest.starts.begin());
    };
    const plan::Wanted wanted{bool(gradients.labels), bool(gradients.words), bool(gradients.terms),
                              gradients.holds_norm};
    std::atomic<bool> finite{true};
    run_parallel(job, parts.size(), 3 * cost(forest.labels.size()), [&](WorkerContext& worker) {
      const Denormals flushed(Denormals::kFlush);
      for (size_t part; worker.next(part);) {
        parts[part].scratch = pool_.borrow();
        Adjoint<Algebra> adjoint(call, *parts[part].scratch, worker, parts[part].sums);
        const Tables tables{nullptr, directions, &parts[part].sums};
        std::optional<PlanRunner<Algebra>> runner;
        for (size_t r = first_row(part), end = first_row(part + 1); r < end; ++r) {
          if (fits_tape(call, r)) {
            adjoint.run(r, directions);
          } else {
            if (!runner) runner.emplace(call, tables, *parts[part].scratch, worker);
            if (runner->run(plan::plan_backward(task_of(call), wanted, r, r + 1))) finite = false;
          }
          worker.tick(settings_.dim);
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
  struct Part {
    ScratchPool::Loan scratch;
    LabelSums sums;
  };

  // The tape's fused loops are faster than a plan, but know only whole productions, and only leaves
  // as words.
  static bool fits_tape(const SharedPass<Algebra>& call, size_t r) {
    if (call.supplied.weights.is_partial()) return false;
    if (!call.supplied.words) return true;
    const Forest& forest = call.forest;
    for (size_t node = forest.starts[r]; node < forest.starts[r + 1]; ++node) {
      if (forest.sizes[node] > 1 && call.word_row(node) != kNoRow) return false;
    }
    return true;
  }

  static plan::Task task_of(const SharedPass<Algebra>& call) {
    return plan::task_for(plan::Running::kInOrder, call.settings, call.forest, call.keys,
                          call.supplied);
  }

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
};

}  // namespace

template <class T>
std::unique_ptr<Differentiable<T>> make_differentiable(const Settings& settings) {
  check(settings);
  switch (settings.method) {
    case Method::kConvolution:
      return std::make_unique<CpuDifferentiable<ConvolutionAlgebra<T>>>(settings);
    case Method::kSpectral:
      return std::make_unique<CpuDifferentiable<SpectralAlgebra<T>>>(settings);
  }
  unknown_method();
}

template std::unique_ptr<Differentiable<float>> make_differentiable(const Settings&);
template std::unique_ptr<Differentiable<double>> make_differentiable(const Settings&);

}  // namespace dtk::cpu
