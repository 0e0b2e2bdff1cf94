#include "cuda/engine.hpp"

#include <algorithm>

#include "cuda/pieces.hpp"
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

template <class T>
Engine<T>::Engine(const Settings& settings, int device, size_t budget_bytes)
    : settings_(settings), device_(device), budget_(budget_bytes) {
  dtk::check(settings);
}

template <class T>
Engine<T>::~Engine() {
  try {
    if (!runner_) return;
    const OnDevice on_device(device_);
    runner_.reset();
  } catch (const Error&) {
    // The runtime is gone, or this is a forked child: the resources are not ours to free.
    static_cast<void>(runner_.release());
  }
}

// An error gives back the encoder's memory, and running out of it the spare FFT plans' too, so that
// the caller can go on.
template <class T>
template <class Work>
auto Engine<T>::with_runner(const Call& call, Work work) {
  const std::lock_guard guard(lock_);
  const OnDevice on_device(device_);
  const auto give_up = [&] {
    if (runner_) runner_->drain(call.stream);
    runner_.reset();
  };
  try {
    if (!runner_) runner_ = std::make_unique<Runner<T>>(settings_, device_, budget_, call.stream);
    return work(*runner_);
  } catch (const OutOfMemory&) {
    give_up();
    SpareFftPlans::of_process().destroy_all(device_);
    throw;
  } catch (...) {
    give_up();
    throw;
  }
}

template <class T>
std::vector<RowOutOfRange> Engine<T>::forward(const Forest& forest, Supplied<T> supplied,
                                              const Pretrained& pretrained, const Call& call,
                                              const Destination<T>& out) {
  const std::vector<uint64_t> keys = label_keys(settings_, forest.vocabulary);
  return with_runner(call, [&](Runner<T>& runner) {
    std::vector<int64_t> word_rows;
    if (pretrained.count > 0) {
      T* table = runner.words().own_table(pretrained.count, call.stream);
      const std::vector<bool> has_direction =
          runner.words().project(pretrained, table, call.stream);
      supplied.words = table;
      if (std::count(has_direction.begin(), has_direction.end(), false) > 0) {
        word_rows = only_kept(supplied.word_rows, forest.labels.size(), has_direction);
        supplied.word_rows = word_rows.data();
      }
    }
    const Task task = task_for(Running::kInWaves, settings_, forest, keys, supplied);
    Request<T> request{call, {{supplied.labels, supplied.words}}};
    (out.is_on_host ? request.host_out : request.tables.outputs[kOut]) = out.vectors;
    request.measures = out.measures;
    runner.labels().expect(keys.size() + 1);  // and the separator
    run_in_pieces(
        runner, request, forest.rows(), [&](size_t row) { return forest.starts[row] + 3 * row; },
        [&](size_t first, size_t last, Arena* arena) {
          return plan_forward(task, first, last, arena);
        });
    return request.failures;
  });
}

template <class T>
std::vector<bool> Engine<T>::project(const Pretrained& words, const Call& call, T* out) {
  return with_runner(
      call, [&](Runner<T>& runner) { return runner.words().project(words, out, call.stream); });
}

template <class T>
bool Engine<T>::backward(const Forest& forest, const Supplied<T>& supplied, const T* directions,
                         const Call& call, const Gradients<T>& gradients) {
  const std::vector<uint64_t> keys = label_keys(settings_, forest.vocabulary);
  const Task task = task_for(Running::kInWaves, settings_, forest, keys, supplied);
  const Wanted wanted{bool(gradients.labels), bool(gradients.words), bool(gradients.terms)};
  return with_runner(call, [&](Runner<T>& runner) {
    Request<T> request{call, {{supplied.labels, supplied.words, directions}}};
    request.tables.outputs[kOfLabels] = gradients.labels;
    request.tables.outputs[kOfWords] = gradients.words;
    run_in_pieces(
        runner, request, forest.rows(),
        [&](size_t row) { return 2 * forest.starts[row] + 3 * row; },
        [&](size_t first, size_t last, Arena* arena) {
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
  return with_runner(call, [&](Runner<T>& runner) {
    Request<T> request{call, {{u, v}}};
    request.tables.outputs[kOut] = out;
    request.zeroes_failures = false;
    run_in_pieces(
        runner, request, count, [](size_t row) { return 5 * row; },
        [&](size_t first, size_t last, Arena* arena) {
          return plan_products(u_rows, v_rows, first, last, arena);
        });
    return request.failures;
  });
}

template class Engine<float>;
template class Engine<double>;

}  // namespace dtk::cuda
