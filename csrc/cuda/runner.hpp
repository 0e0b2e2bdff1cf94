// Runs plans on the current device.
//
// Two lanes take turns. While the device computes one plan, a second stream copies the results of
// the one before to pinned memory, and the host takes those and makes the next plan.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "cuda/engine.hpp"
#include "cuda/fft.hpp"
#include "cuda/labels.hpp"
#include "cuda/orders.hpp"
#include "cuda/words.hpp"
#include "flat_map.hpp"

namespace dtk::cuda {

inline bool needs_fft(Method method) {
  switch (method) {
    case Method::kConvolution:
      return true;
    case Method::kSpectral:
      return false;
  }
  unknown_method();
}

// One call's arrays, and what it has found.
template <class T>
struct Request {
  const Call& call;
  const T* inputs[kOfLabels] = {};
  T* outputs[kTables] = {};
  RowMeasures* measures = nullptr;
  bool out_on_host = false, zeroes_failures = true;

  std::vector<RowOutOfRange> failures = {};
  double of_weights[4] = {};
  bool overflowed = false;
};

template <class T>
class Runner {
 public:
  Runner(const Settings& settings, int device, size_t budget_bytes, cudaStream_t stream)
      : settings_(settings),
        convolves_(needs_fft(settings.method)),
        vector_bytes_(settings.dim * sizeof(T)),
        slot_bytes_(rounded(vector_bytes_)),
        slots_budget_(convolves_ ? budget_bytes / 8 * 3 : budget_bytes),
        // An eighth is for each staging array and as much for cuFFT, and a quarter is for labels.
        most_products_(power_of_two_up_to(budget_bytes / 16 / slot_bytes_)),
        fft_(settings.dim, device),
        labels_(settings, budget_bytes / 4),
        words_(settings) {
    const auto orders = orders_for(settings);
    upload(orders_, orders.data(), orders.size() * sizeof(uint32_t), stream);
  }

  // How many vectors a plan may keep at once.
  size_t room() const { return slots_budget_ / (slot_bytes_ + kBookkeepingBytes); }

  WordProjector<T>& words() { return words_; }

  // Queues a plan. Its results reach `request` during a later call of this or of finish.
  void submit(Plan plan, Request<T>& request) {
    Lane& lane = lanes_[turn_];
    const cudaStream_t stream = request.call.stream;
    lane.plan = std::move(plan);
    if (convolves_)
      lane.labels = labels_.hold(lane.plan, request.call.job, lane.new_labels, stream);
    reserve(lane, request);
    const Program program = translate(lane, request);
    check(cudaMemsetAsync(scales_.as(), 0, lane.plan.ops.size() * sizeof(Scale), stream),
          "cudaMemset");
    check(cudaMemsetAsync(lane.results.as(), 0, lane.outputs_at, stream), "cudaMemset");
    launch(lane, program, request);

    lane.computed.record(stream);
    lane.computed.hold_up(copies_);
    copy(lane.downloaded.as(), lane.results.as(), lane.dots_at, cudaMemcpyDeviceToHost, copies_);
    const size_t first = lane.plan.output_slots ? lane.outputs_at : lane.dots_at;
    copy(lane.downloaded.as(first), lane.results.as(first), lane.end - first,
         cudaMemcpyDeviceToHost, copies_);
    lane.copied.record(copies_);
    lane.is_busy = true;
    turn_ ^= 1;
    collect(lanes_[turn_], request);
  }

  void finish(Request<T>& request) {
    collect(lanes_[turn_ ^ 1], request);
    fft_.give_back_plans();
  }

  // After an error, so that nothing is freed while it is in use.
  void drain(cudaStream_t stream) {
    static_cast<void>(cudaStreamSynchronize(stream));  // the first error is the one to report
    static_cast<void>(cudaStreamSynchronize(copies_));
    fft_.give_back_plans();
  }

 private:
  // About what the operations, terms, scales and dots take, for each vector.
  static constexpr size_t kBookkeepingBytes = 1024;

  static size_t rounded(size_t bytes) { return (bytes + 255) / 256 * 256; }

  // So that the spare rows of a batch of transforms fit in the budget too.
  static uint32_t power_of_two_up_to(size_t limit) {
    uint32_t power = 1;
    while (2 * power <= std::min<size_t>(limit, 1 << 20)) power *= 2;
    return power;
  }

  struct Lane {
    Plan plan;
    std::vector<const T*> labels;  // where the plan's hashed labels are, if they are stored
    PinnedMemory program, new_labels, downloaded;
    // The overflow flag, and from these offsets on the statuses, the dots and outputs for the host.
    DeviceMemory results;
    size_t statuses_at = 256, dots_at = 0, outputs_at = 0, end = 0;
    Event computed, copied;
    bool is_busy = false;
  };

  // A launch, or as much of one as the staging arrays hold.
  struct Step {
    Launch launch;
    uint32_t first_staged, staged_count;
  };
  struct Program {
    std::vector<Step> steps;
    const DeviceOp<T>* ops;
    const DeviceTerm<T>* terms;
    const Staged* staged;
  };

  void reserve(Lane& lane, const Request<T>& request) {
    const Plan& plan = lane.plan;
    const cudaStream_t stream = request.call.stream;
    lane.dots_at = lane.statuses_at + rounded(plan.output_slots * sizeof(Status));
    lane.outputs_at = lane.dots_at + rounded(plan.dot_slots * sizeof(Dot));
    lane.end = lane.outputs_at + (request.out_on_host ? plan.output_slots * vector_bytes_ : 0);
    lane.results.reserve(lane.end, stream);
    lane.downloaded.reserve(lane.end, stream);
    slots_.reserve(plan.vector_slots * slot_bytes_, stream);
    if (request.measures) sums_.reserve(plan.dot_slots * kDotParts * sizeof(double), stream);
    scales_.reserve(plan.ops.size() * sizeof(Scale), stream);
  }

  T* slot_of(const Op& op) const { return slots_.as<T>(op.slot * slot_bytes_); }

  void translate_terms(const Lane& lane, DeviceTerm<T>* out) const {
    const Plan& plan = lane.plan;
    std::vector<const T*> places(plan.ops.size());
    for (size_t id = 0; id < places.size(); ++id) {
      if (plan.ops[id].kind < Kind::kDot) places[id] = slot_of(plan.ops[id]);
    }
    for (const Term& term : plan.terms) {
      DeviceTerm<T> result{nullptr, 0, 0, 0, term.is_hashed() ? kNone : term.value};
      result.mantissa = T(std::frexp(term.weight, &result.exponent));
      if (!term.is_hashed()) {
        result.data = places[term.value];
      } else if (convolves_) {
        result.data = lane.labels[term.label()];
      } else {
        result.key = plan.label_keys[term.label()];
      }
      *out++ = result;
    }
  }

  DeviceOp<T> translate(const Lane& lane, uint32_t id, const Request<T>& request) const {
    const Op& op = lane.plan.ops[id];
    DeviceOp<T> result{op.a, op.b, nullptr, nullptr, id, op.slot, {kNone, kNone}, op.mode};
    for (size_t i = 0; i < 2; ++i) {
      if (op.dots[i] != kNone) result.inputs[i] = lane.plan.ops[op.dots[i]].slot;
    }
    if (op.kind == Kind::kLoad) result.in = request.inputs[op.table] + op.row * settings_.dim;
    if (op.kind < Kind::kDot) {
      result.out = slot_of(op);
    } else if (op.kind == Kind::kOutput && request.out_on_host) {
      result.out = lane.results.template as<T>(lane.outputs_at + op.slot * vector_bytes_);
    } else if (op.kind != Kind::kDot) {
      result.out = request.outputs[op.table] + op.row * settings_.dim;
    }
    return result;
  }

  // Lists the distinct operands of a run of convolutions, and tells each where its two are.
  static void stage(DeviceOp<T>* ops, uint32_t count, std::vector<Staged>& staged) {
    FlatMap<uint32_t> rows(2 * count);
    const size_t first = staged.size();
    const auto row_of = [&](Sum sum, Order order) {
      return rows.get(uint64_t(sum.count ? sum.first : kNone) << 8 | order, [&] {
        staged.push_back({sum, order});
        return uint32_t(staged.size() - 1 - first);
      });
    };
    for (DeviceOp<T>* op = ops; op < ops + count; ++op) {
      op->inputs[0] = row_of(op->a, op->mode == kBind ? kFirst : kReversed);
      op->inputs[1] = row_of(op->b, op->mode == kPullRight ? kFirst : kSecond);
    }
  }

  // Queues the copying of the plan to the device.
  Program translate(Lane& lane, const Request<T>& request) {
    const Plan& plan = lane.plan;
    const cudaStream_t stream = request.call.stream;
    const size_t terms_at = rounded(plan.ops.size() * sizeof(DeviceOp<T>));
    const size_t staged_at = terms_at + rounded(plan.terms.size() * sizeof(DeviceTerm<T>));
    lane.program.reserve(staged_at + 2 * plan.ops.size() * sizeof(Staged), stream);
    auto* ops = lane.program.template as<DeviceOp<T>>();
    auto* terms = lane.program.template as<DeviceTerm<T>>(terms_at);
    for (size_t i = 0; i < plan.ops.size(); ++i) ops[i] = translate(lane, plan.order[i], request);
    translate_terms(lane, terms);

    std::vector<Step> steps;
    std::vector<Staged> staged;
    size_t rows = 0;
    for (const Launch& whole : plan.launches) {
      const bool is_staged = convolves_ && whole.kind == Kind::kProduct;
      const uint32_t most = is_staged ? most_products_ : whole.count;
      for (uint32_t done = 0; done < whole.count; done += most) {
        const Launch part{whole.kind, whole.first + done, std::min(most, whole.count - done)};
        const uint32_t first = uint32_t(staged.size());
        if (is_staged) stage(ops + part.first, part.count, staged);
        const uint32_t count = uint32_t(staged.size()) - first;
        steps.push_back({part, first, count});
        if (is_staged) rows = std::max<size_t>({rows, fft_.padded(count), fft_.padded(part.count)});
      }
    }
    std::copy(staged.begin(), staged.end(), lane.program.template as<Staged>(staged_at));
    for (DeviceMemory& array : staging_) array.reserve(rows * fft_.stride() * sizeof(T), stream);

    const size_t bytes = staged_at + staged.size() * sizeof(Staged);
    program_.reserve(bytes, stream);
    copy(program_.as(), lane.program.as(), bytes, cudaMemcpyHostToDevice, stream);
    return {std::move(steps), program_.as<DeviceOp<T>>(), program_.as<DeviceTerm<T>>(terms_at),
            program_.as<Staged>(staged_at)};
  }

  void launch(const Lane& lane, const Program& program, const Request<T>& request) {
    const cudaStream_t stream = request.call.stream;
    const Context<T> c{uint32_t(settings_.dim),
                       fft_.stride(),
                       T(1 / std::sqrt(double(settings_.dim))),
                       std::ilogb((convolves_ ? 3 : 1) / std::sqrt(double(settings_.dim))),
                       settings_.normalize,
                       request.zeroes_failures,
                       orders_.as<uint32_t>(),
                       program.terms,
                       scales_.as<Scale>(),
                       lane.results.template as<Dot>(lane.dots_at),
                       request.measures ? sums_.as<double>() : nullptr,
                       lane.results.template as<Status>(lane.statuses_at),
                       lane.results.template as<int>()};
    T *first = staging_[0].template as<T>(), *second = staging_[1].template as<T>();
    size_t launched = 0;
    for (const auto& [part, first_staged, staged] : program.steps) {
      if (++launched % 1024 == 0 && request.call.job.poll) request.call.job.poll();
      const DeviceOp<T>* ops = program.ops + part.first;
      if (staged == 0) {
        check(Kernels<T>::run(part.kind, c, ops, part.count, stream), "launching a kernel");
        continue;
      }
      check(Kernels<T>::gather(c, program.staged + first_staged, staged, fft_.padded(staged), first,
                               stream),
            "launching a gather");
      fft_.run(false, first, second, staged, stream);
      check(
          Kernels<T>::multiply(c, ops, part.count, fft_.padded(part.count), second, first, stream),
          "launching a product");
      fft_.run(true, first, second, part.count, stream);
      check(Kernels<T>::keep(c, ops, part.count, second, stream), "launching a copy");
    }
  }

  void collect(Lane& lane, Request<T>& request) {
    if (!std::exchange(lane.is_busy, false)) return;
    lane.copied.wait();
    const PinnedMemory& results = lane.downloaded;
    request.overflowed |= *results.as<int>() != 0;
    std::vector<size_t> rows(request.out_on_host ? lane.plan.output_slots : 0);
    for (const Op& op : lane.plan.ops) {
      if (op.kind != Kind::kOutput) continue;
      const Status& status = results.as<Status>(lane.statuses_at)[op.slot];
      if (status.failed) request.failures.push_back({op.row, status.log10_norm});
      if (request.measures) request.measures[op.row] = {status.log10_norm, status.constant_share};
      if (request.out_on_host) rows[op.slot] = op.row;
    }
    for (const auto [op, mark] : lane.plan.derivatives) {
      const Dot& dot = results.as<Dot>(lane.dots_at)[lane.plan.ops[op].slot];
      const double sum = std::accumulate(dot.parts, dot.parts + kDotParts, 0.0);
      const double value = std::ldexp(sum, int(std::clamp<int64_t>(dot.shift, -4096, 4096)));
      request.overflowed |= !std::isfinite(value);
      request.of_weights[size_t(lane.plan.marks[mark].weight)] += value;
    }
    // On several threads, since the caller's array is often fresh pages.
    run_parallel(request.call.job, rows.size(), double(rows.size() * vector_bytes_),
                 [&](WorkerContext& worker) {
                   for (size_t slot; worker.next(slot); worker.tick(vector_bytes_)) {
                     std::memcpy(request.outputs[kOut] + rows[slot] * settings_.dim,
                                 results.as(lane.outputs_at + slot * vector_bytes_), vector_bytes_);
                   }
                 });
  }

  const Settings& settings_;
  bool convolves_;
  size_t vector_bytes_, slot_bytes_, slots_budget_;
  uint32_t most_products_;
  Fft<T> fft_;
  LabelCache<T> labels_;
  WordProjector<T> words_;
  DeviceMemory orders_, program_, slots_, scales_, sums_, staging_[2];
  Stream copies_;
  Lane lanes_[2];
  size_t turn_ = 0;
};

}  // namespace dtk::cuda
