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
#include "cpu/scratch_pool.hpp"
#include "plan/planner.hpp"

namespace dtk::cpu {
namespace {

// Where each of `count` runs of rows starts, and the last ends. They have about as many nodes.
std::vector<size_t> cut_evenly(const Forest& forest, size_t count) {
  std::vector<size_t> cuts;
  for (size_t part = 0; part < count; ++part) {
    const size_t node = forest.labels.size() * part / count;
    const auto row = std::lower_bound(forest.starts.begin(), forest.starts.end(), node);
    cuts.push_back(size_t(row - forest.starts.begin()));
  }
  cuts.push_back(forest.rows());
  return cuts;
}

template <class Algebra, class T = typename Algebra::Scalar>
class CpuDifferentiable final : public Differentiable<T> {
 public:
  CpuDifferentiable(const Settings& settings, size_t recorded_bytes)
      : settings_(settings),
        algebra_(settings),
        slot_bytes_(algebra_.padded_length() * sizeof(T)),
        cache_(slot_bytes_, settings.cache_bytes),
        pool_(slot_bytes_, recorded_bytes),
        room_to_record_(recorded_bytes) {}

  std::vector<RowOutOfRange> forward(const Forest& forest, const Supplied<T>& supplied,
                                     const Job& job, T* out, RowMeasure* measures,
                                     Recording* recording) override {
    const SharedPass<Algebra> call{settings_, algebra_, cache_, forest, supplied, {}};
    Outputs outputs{out, measures, {}, {}};
    if (std::unique_ptr<Kept> kept = recording ? reserve(call, *recording, job.threads) : nullptr) {
      run_parallel(job, kept->parts.size(), cost(forest.labels.size()), [&](WorkerContext& worker) {
        for (size_t i; worker.next(i);) {
          Part& part = kept->parts[i];
          part.scratch = pool_.borrow();
          Forward pass(call, outputs, *part.scratch, worker);
          for (size_t r = part.first_row; r < part.end_row; ++r) {
            pass.run(r, kept->holds[r] ? &part.recorded.emplace_back() : nullptr, recording->wants);
          }
          part.learned = pass.take_learned();
        }
      });
      recording->rows = size_t(std::count(kept->holds.begin(), kept->holds.end(), true));
      recording->contents = std::move(kept);
    } else {
      run_parallel(job, forest.rows(), cost(forest.labels.size()), [&](WorkerContext& worker) {
        const auto scratch = pool_.borrow();
        Forward pass(call, outputs, *scratch, worker);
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
  using Recorded = typename Tape<Algebra>::Recorded;
  using LearnedLabels = typename Leaves<Algebra>::LearnedLabels;

  // One thread's rows, in both passes.
  struct Part {
    size_t first_row = 0, end_row = 0;
    ScratchPool::Loan scratch;
    LearnedLabels learned;
    std::vector<Recorded> recorded;  // in order
    LabelSums sums;
  };

  struct Kept : Recording::Contents {
    Kept(const Forest& forest, size_t threads, std::atomic<size_t>& room)
        : parts(std::min(threads, forest.rows())), holds(forest.rows()), room(room) {
      const std::vector<size_t> cuts = cut_evenly(forest, parts.size());
      for (size_t i = 0; i < parts.size(); ++i) {
        parts[i].first_row = cuts[i];
        parts[i].end_row = cuts[i + 1];
      }
    }
    ~Kept() override { room += bytes; }

    // Takes that much of the room until it is destroyed, if there is that much.
    bool reserve(size_t more) {
      for (size_t left = room; left >= more;) {
        if (!room.compare_exchange_weak(left, left - more)) continue;
        bytes += more;
        return true;
      }
      return false;
    }

    std::vector<Part> parts;
    std::vector<bool> holds;  // for each row, whether it is recorded
    std::atomic<size_t>& room;
    size_t bytes = 0;
  };

  struct Outputs {
    T* vectors;
    RowMeasure* measures;
    std::mutex lock;
    std::vector<RowOutOfRange> failures;
  };

  // One thread's forward pass.
  class Forward {
   public:
    Forward(const SharedPass<Algebra>& call, Outputs& outputs, Scratch& scratch, WorkerContext& worker)
        : call_(call), outputs_(outputs), scratch_(scratch), worker_(worker),
          leaves_(call, scratch), tape_(call, leaves_, scratch, worker) {}

    void run(size_t r, Recorded* recorded, Wants wants) {
      const auto log10_norm = fits_tape(call_, r) ? on_tape(r, recorded, wants) : by_plan(r);
      worker_.tick(call_.settings.dim);
      if (!log10_norm) return;
      const std::lock_guard guard(outputs_.lock);
      outputs_.failures.push_back({r, *log10_norm});
    }

    LearnedLabels take_learned() { return leaves_.take_learned(); }

   private:
    std::optional<double> on_tape(size_t r, Recorded* recorded, Wants wants) {
      if (recorded) {
        *recorded = tape_.record(r, wants, true);
      } else {
        tape_.run(r);
      }
      const auto log10_norm = tape_.total().finish(
          call_.supplied.weights.scale * call_.algebra.unit(), call_.settings.normalize,
          outputs_.vectors + r * call_.settings.dim, outputs_.measures ? outputs_.measures + r : nullptr);
      return leaves_.met_non_finite() ? NAN : log10_norm;
    }

    std::optional<double> by_plan(size_t r) {
      const Tables tables{outputs_.vectors, outputs_.measures, nullptr, nullptr};
      if (!runner_) runner_.emplace(call_, tables, scratch_, worker_);
      return runner_->run(plan::plan_forward(task_of(call_), r, r + 1));
    }

    const Denormals flushed_{Denormals::kFlush};
    const SharedPass<Algebra>& call_;
    Outputs& outputs_;
    Scratch& scratch_;
    WorkerContext& worker_;
    Leaves<Algebra> leaves_;
    Tape<Algebra> tape_;
    std::optional<PlanRunner<Algebra>> runner_;
  };

  // Chooses the rows to record, in order. Null if there are none.
  std::unique_ptr<Kept> reserve(const SharedPass<Algebra>& call, const Recording& recording, size_t threads) {
    auto kept = std::make_unique<Kept>(call.forest, threads, room_to_record_);
    // A node is a word or the result of a product, and s(n) may be kept beside up(n). A prefix
    // stands between two children, so there are fewer of those than words.
    for (size_t r = 0; r < call.forest.rows(); ++r) {
      const Row row = call.forest.row(r);
      const size_t words = size_t(std::count(row.sizes, row.sizes + row.nodes, 1u));
      const size_t vectors = row.nodes + words + (recording.wants.terms ? row.nodes - words : 0) + 1;
      const size_t bytes = vectors * (slot_bytes_ + sizeof(Slot)) + row.nodes * sizeof(typename Tape<Algebra>::Record);
      kept->holds[r] = fits_tape(call, r) && kept->reserve(bytes);
    }
    return kept->bytes > 0 ? std::move(kept) : nullptr;
  }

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
  size_t slot_bytes_;
  Cache cache_;
  ScratchPool pool_;
  std::atomic<size_t> room_to_record_;
};

}  // namespace

template <class T>
std::unique_ptr<Differentiable<T>> make_differentiable(const Settings& settings, size_t recorded_bytes) {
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
