#include "cuda/engine.hpp"

#include <algorithm>
#include <optional>

#include "cuda/pieces.hpp"
#include "cuda/walker.hpp"
#include "cuda/words.hpp"
#include "plan/planner.hpp"

namespace dtk::cuda {
namespace {

// The rows, with kNoRow for each that is not kept.
std::vector<int64_t> only_kept(const int64_t* rows, size_t count,
                               const std::vector<bool>& is_kept) {
  std::vector<int64_t> kept(rows, rows + count);
  for (int64_t& row : kept) {
    if (row != kNoRow && !is_kept[size_t(row)]) row = kNoRow;
  }
  return kept;
}

}  // namespace

// What holds the device's resources.
template <class T>
struct Engine<T>::Parts {
  Parts(const Settings& settings, size_t budget_bytes)
      : words(settings), walker(settings, budget_bytes / 2) {}

  // It is made at first use. It shares the budget with the walker, if that has any work.
  Runner<T>& runner(const Engine& engine, cudaStream_t stream) {
    const Settings& settings = engine.settings_;
    const size_t budget =
        engine.budget_ / (Walker<T>::can_walk(settings, settings.weights) ? 2 : 1);
    if (!made_runner) made_runner.emplace(settings, engine.device_, budget, stream);
    return *made_runner;
  }

  WordProjector<T> words;
  Walker<T> walker;
  std::optional<Runner<T>> made_runner;
};

template <class T>
Engine<T>::Engine(const Settings& settings, int device, size_t budget_bytes)
    : settings_(settings), device_(device), budget_(budget_bytes) {
  dtk::check(settings);
}

template <class T>
Engine<T>::~Engine() {
  try {
    if (!parts_) return;
    const OnDevice on_device(device_);
    parts_.reset();
  } catch (const Error&) {
    // The runtime is gone, or this is a forked child: the resources are not ours to free.
    static_cast<void>(parts_.release());
  }
}

// An error gives back the encoder's memory, and running out of it the spare FFT plans' too, so that
// the caller can go on.
template <class T>
template <class Work>
auto Engine<T>::with_parts(const Call& call, Work work) {
  const std::lock_guard guard(lock_);
  const OnDevice on_device(device_);
  const auto give_up = [&] {
    static_cast<void>(cudaStreamSynchronize(call.stream));  // the first error is the one to report
    if (parts_ && parts_->made_runner) parts_->made_runner->drain();
    parts_.reset();
  };
  try {
    if (!parts_) parts_ = std::make_unique<Parts>(settings_, budget_);
    return work();
  } catch (const OutOfMemory&) {
    give_up();
    SpareFftPlans::of_process().destroy_all(device_);
    throw;
  } catch (...) {
    give_up();
    throw;
  }
}

// make_plan(task, first, end, arena) plans a run of `rows`.
template <class T>
template <class MakePlan>
void Engine<T>::run_planned(const Forest& forest, const Supplied<T>& supplied,
                            const std::vector<size_t>& rows, size_t vectors_a_node,
                            Request<T>& request, MakePlan make_plan) {
  if (rows.empty()) return;
  planned_rows_ += rows.size();
  const std::vector<uint64_t> keys = label_keys(settings_, forest.vocabulary);
  Task task = task_for(Running::kInWaves, settings_, forest, keys, supplied);
  task.rows = rows.data();
  std::vector<size_t> sizes_before{0};
  for (const size_t row : rows) {
    sizes_before.push_back(sizes_before.back() + vectors_a_node * forest.row(row).nodes + 3);
  }
  Runner<T>& runner = parts_->runner(*this, request.call.stream);
  runner.labels().expect(keys.size() + 1);  // and the separator
  run_in_pieces(
      runner, request, rows.size(), [&](size_t i) { return sizes_before[i]; },
      [&](size_t first, size_t last, Arena* arena) { return make_plan(task, first, last, arena); });
}

template <class T>
std::vector<RowOutOfRange> Engine<T>::forward(const Forest& forest, Supplied<T> supplied,
                                              const Pretrained& pretrained, const Call& call,
                                              const Destination<T>& out) {
  return with_parts(call, [&] {
    std::vector<int64_t> word_rows;
    if (pretrained.count > 0) {
      T* table = parts_->words.own_table(pretrained.count, call.stream);
      const std::vector<bool> has_direction = parts_->words.project(pretrained, table, call.stream);
      supplied.words = table;
      if (std::count(has_direction.begin(), has_direction.end(), false) > 0) {
        word_rows = only_kept(supplied.word_rows, forest.labels.size(), has_direction);
        supplied.word_rows = word_rows.data();
      }
    }
    Request<T> request{call, {{supplied.labels, supplied.words}}};
    (out.is_on_host ? request.host_out : request.tables.outputs[kOut]) = out.vectors;
    request.measures = out.measures;
    const std::vector<size_t> left = Walker<T>::can_walk(settings_, supplied.weights)
                                         ? parts_->walker.forward(forest, supplied, request)
                                         : all_rows(forest.rows());
    run_planned(forest, supplied, left, 1, request, plan_forward);
    return request.failures;
  });
}

template <class T>
std::vector<bool> Engine<T>::project(const Pretrained& words, const Call& call, T* out) {
  return with_parts(call, [&] { return parts_->words.project(words, out, call.stream); });
}

template <class T>
bool Engine<T>::backward(const Forest& forest, const Supplied<T>& supplied, const T* directions,
                         const Call& call, const Gradients<T>& gradients) {
  const Wanted wanted{bool(gradients.labels), bool(gradients.words), bool(gradients.terms)};
  return with_parts(call, [&] {
    Request<T> request{call, {{supplied.labels, supplied.words, directions}}};
    request.tables.outputs[kOfLabels] = gradients.labels;
    request.tables.outputs[kOfWords] = gradients.words;
    const std::vector<size_t> left =
        Walker<T>::can_walk(settings_, supplied.weights)
            ? parts_->walker.backward(forest, supplied, wanted.weights, request)
            : all_rows(forest.rows());
    run_planned(forest, supplied, left, 2, request,
                [&](const Task& task, size_t first, size_t last, Arena* arena) {
                  return plan_backward(task, wanted, first, last, arena);
                });
    const auto [node, stop, word, lone] = request.of_weights;
    if (gradients.terms) *gradients.terms = {node, stop, word, lone};
    return !request.overflowed;
  });
}

template <class T>
std::vector<RowOutOfRange> Engine<T>::bind(const T* u, const int64_t* u_rows, const T* v,
                                           const int64_t* v_rows, size_t count, const Call& call,
                                           T* out) {
  return with_parts(call, [&] {
    Request<T> request{call, {{u, v}}};
    request.tables.outputs[kOut] = out;
    request.zeroes_failures = false;
    run_in_pieces(
        parts_->runner(*this, call.stream), request, count, [](size_t row) { return 5 * row; },
        [&](size_t first, size_t last, Arena* arena) {
          return plan_products(u_rows, v_rows, first, last, arena);
        });
    return request.failures;
  });
}

template class Engine<float>;
template class Engine<double>;

}  // namespace dtk::cuda
