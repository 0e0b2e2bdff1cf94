// The forward pass with supplied vectors. A row goes on a tape if it can, or else is planned.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "cpu/denormals.hpp"
#include "cpu/plan_runner.hpp"
#include "cpu/tape.hpp"
#include "plan/planner.hpp"

namespace dtk::cpu {

// The tape's fused loops are faster than a plan, but know only whole productions, and only leaves
// as words.
template <class Algebra>
bool fits_tape(const SharedPass<Algebra>& call, size_t r) {
  if (call.supplied.weights.is_partial()) return false;
  if (!call.supplied.word_rows) return true;
  const Forest& forest = call.forest;
  for (size_t node = forest.starts[r]; node < forest.starts[r + 1]; ++node) {
    if (forest.sizes[node] > 1 && call.word_row(node) != kNoRow) return false;
  }
  return true;
}

template <class Algebra>
plan::Task task_of(const SharedPass<Algebra>& call) {
  return plan::task_for(plan::Running::kInOrder, call.settings, call.forest, call.keys,
                        call.supplied);
}

template <class T>
struct ForwardOutputs {
  T* vectors;
  RowMeasure* measures;
  std::mutex lock;
  std::vector<RowOutOfRange> failures;
};

// One thread's.
template <class Algebra, class T = typename Algebra::Scalar>
class ForwardPass {
  using Recorded = typename Tape<Algebra>::Recorded;

 public:
  ForwardPass(const SharedPass<Algebra>& call, ForwardOutputs<T>& outputs, Scratch& scratch,
              WorkerContext& worker)
      : call_(call),
        outputs_(outputs),
        scratch_(scratch),
        worker_(worker),
        leaves_(call, scratch),
        tape_(call, leaves_, scratch, worker) {}

  // It records the row unless `recorded` is null.
  void run(size_t r, Recorded* recorded, Wants wants) {
    const auto log10_norm = fits_tape(call_, r) ? on_tape(r, recorded, wants) : by_plan(r);
    worker_.tick(call_.settings.dim);
    if (!log10_norm) return;
    const std::lock_guard guard(outputs_.lock);
    outputs_.failures.push_back({r, *log10_norm});
  }

  auto take_learned() { return leaves_.take_learned(); }

 private:
  std::optional<double> on_tape(size_t r, Recorded* recorded, Wants wants) {
    if (recorded) {
      *recorded = tape_.record(r, wants, true);
    } else {
      tape_.run(r);
    }
    const auto log10_norm =
        tape_.total().finish(call_.supplied.weights.scale * call_.algebra.unit(),
                             call_.settings.normalize, outputs_.vectors + r * call_.settings.dim,
                             outputs_.measures ? outputs_.measures + r : nullptr);
    return leaves_.met_non_finite() ? NAN : log10_norm;
  }

  std::optional<double> by_plan(size_t r) {
    const typename PlanRunner<Algebra>::Tables tables{outputs_.vectors, outputs_.measures, nullptr,
                                                      nullptr};
    if (!runner_) runner_.emplace(call_, tables, scratch_, worker_);
    return runner_->run(plan::plan_forward(task_of(call_), r, r + 1));
  }

  const Denormals flushed_{Denormals::kFlush};
  const SharedPass<Algebra>& call_;
  ForwardOutputs<T>& outputs_;
  Scratch& scratch_;
  WorkerContext& worker_;
  Leaves<Algebra> leaves_;
  Tape<Algebra> tape_;
  std::optional<PlanRunner<Algebra>> runner_;
};

}  // namespace dtk::cpu
