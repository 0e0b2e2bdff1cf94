// Runs programs on the current device. This is the work of the one thread that queues them.
//
// Two lanes take turns. While the device computes one program, a second stream copies the results
// of the one before to pinned memory, and the host takes those and queues the next.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "cuda/fft.hpp"
#include "cuda/labels.hpp"
#include "cuda/orders.hpp"
#include "cuda/program.hpp"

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
        translator_(settings.dim, convolves_, power_of_two_up_to(budget_bytes / 16 / slot_bytes_)),
        fft_(settings.dim, device),
        labels_(settings, budget_bytes / 4) {
    const auto orders = orders_for(settings);
    upload(orders_, orders.data(), orders.size() * sizeof(uint32_t), stream);
  }

  // How many vectors a plan may keep at once.
  size_t room() const { return slots_budget_ / (slot_bytes_ + kBookkeepingBytes); }

  const Translator<T>& translator() const { return translator_; }
  SpareArenas& arenas() { return arenas_; }
  LabelCache<T>& labels() { return labels_; }

  // Queues a program. Its results reach `request` during a later call of this or of finish.
  void submit(Program<T>& program, Request<T>& request, Crew& crew) {
    Lane& lane = lanes_[turn_];
    const cudaStream_t stream = request.call.stream;
    lane.yield = std::move(program.yield);
    reserve(lane, program, request);
    places_.assign(Program<T>::kFirstSlot, nullptr);
    for (uint32_t slot = 0; slot < program.vector_slots; ++slot) places_.push_back(slot_at(slot));
    if (convolves_) labels_.hold(program.label_keys, crew, lane.new_labels, stream, places_);
    const Sent sent = send(lane, program, request);
    clear(scales_.as(), program.ops.size() * sizeof(Scale), stream);
    clear(lane.results.as(), lane.outputs_at, stream);
    launch(lane, program.steps, sent, request, crew);

    lane.computed.record(stream);
    lane.computed.hold_up(copies_);
    copy(lane.downloaded.as(), lane.results.as(), lane.dots_at, cudaMemcpyDeviceToHost, copies_);
    const size_t first = lane.yield.output_rows.empty() ? lane.dots_at : lane.outputs_at;
    copy(lane.downloaded.as(first), lane.results.as(first), lane.end - first,
         cudaMemcpyDeviceToHost, copies_);
    lane.copied.record(copies_);
    lane.is_busy = true;
    turn_ ^= 1;
    collect(lanes_[turn_], request, crew);
  }

  void finish(Request<T>& request, Crew& crew) {
    collect(lanes_[turn_ ^ 1], request, crew);
    fft_.give_back_plans();
  }

  // After an error and a wait for the call's stream, so that nothing is freed while it is in use.
  void drain() {
    static_cast<void>(cudaStreamSynchronize(copies_));  // the first error is the one to report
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
    Yield yield;
    PinnedMemory program, new_labels, downloaded;
    // The overflow flag, and from these offsets on the statuses, the dots and outputs for the host.
    DeviceMemory results;
    size_t statuses_at = 256, dots_at = 0, outputs_at = 0, end = 0;
    Event computed, copied;
    bool is_busy = false;
  };

  // A program's arrays on the device.
  struct Sent {
    const DeviceOp<T>* ops;
    const DeviceTerm<T>* terms;
    const Staged* staged;
  };

  void reserve(Lane& lane, const Program<T>& program, const Request<T>& request) {
    const cudaStream_t stream = request.call.stream;
    const size_t outputs = lane.yield.output_rows.size();
    lane.dots_at = lane.statuses_at + rounded(outputs * sizeof(Status));
    lane.outputs_at = lane.dots_at + rounded(program.dot_slots * sizeof(Dot));
    lane.end = lane.outputs_at + (request.host_out ? outputs * vector_bytes_ : 0);
    lane.results.reserve(lane.end, stream);
    lane.downloaded.reserve(lane.end, stream);
    slots_.reserve(program.vector_slots * slot_bytes_, stream);
    scales_.reserve(program.ops.size() * sizeof(Scale), stream);
    if (request.measures) sums_.reserve(program.dot_slots * kDotParts * sizeof(double), stream);
    for (DeviceMemory& array : staging_) {
      array.reserve(program.staging_rows * fft_.stride() * sizeof(T), stream);
    }
  }

  T* slot_at(uint32_t slot) const { return slots_.as<T>(slot * slot_bytes_); }

  // Fills in the program's addresses, and queues its copying to the device.
  Sent send(Lane& lane, const Program<T>& program, const Request<T>& request) {
    const cudaStream_t stream = request.call.stream;
    const size_t terms_at = rounded(program.ops.size() * sizeof(DeviceOp<T>));
    const size_t staged_at = terms_at + rounded(program.terms.size() * sizeof(DeviceTerm<T>));
    const size_t bytes = staged_at + program.staged.size() * sizeof(Staged);
    lane.program.reserve(bytes, stream);
    program_.reserve(bytes, stream);

    auto* ops = lane.program.template as<DeviceOp<T>>();
    for (const Step& step : program.steps) {
      const auto [kind, first, count] = step.launch;
      for (uint32_t i = first; i < first + count; ++i) {
        const DeviceOp<T>& op = program.ops[i];
        ops[i] = op;
        if (kind < Kind::kDot) ops[i].out = slot_at(op.slot);
        if (kind == Kind::kOutput && request.host_out) {
          ops[i].out = lane.results.template as<T>(lane.outputs_at + op.slot * vector_bytes_);
        }
      }
    }
    auto* terms = lane.program.template as<DeviceTerm<T>>(terms_at);
    for (size_t i = 0; i < program.terms.size(); ++i) {
      terms[i] = program.terms[i];
      terms[i].data = places_[program.places[i]];
    }
    std::copy(program.staged.begin(), program.staged.end(),
              lane.program.template as<Staged>(staged_at));

    copy(program_.as(), lane.program.as(), bytes, cudaMemcpyHostToDevice, stream);
    return {program_.as<DeviceOp<T>>(), program_.as<DeviceTerm<T>>(terms_at),
            program_.as<Staged>(staged_at)};
  }

  void launch(const Lane& lane, const std::vector<Step>& steps, const Sent& program,
              const Request<T>& request, Crew& crew) {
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
    const auto padded = [&](uint32_t rows) { return padded_rows(rows, settings_.dim); };
    for (const auto& [part, first_staged, staged] : steps) {
      crew.poll();
      const DeviceOp<T>* ops = program.ops + part.first;
      if (staged == 0) {
        check(Kernels<T>::run(part.kind, c, ops, part.count, stream), "launching a kernel");
        continue;
      }
      check(Kernels<T>::gather(c, program.staged + first_staged, staged, padded(staged), first,
                               stream),
            "launching a gather");
      fft_.run(false, first, second, staged, stream);
      check(Kernels<T>::multiply(c, ops, part.count, padded(part.count), second, first, stream),
            "launching a product");
      fft_.run(true, first, second, part.count, stream);
      check(Kernels<T>::keep(c, ops, part.count, second, stream), "launching a copy");
    }
  }

  void collect(Lane& lane, Request<T>& request, Crew& crew) {
    if (!std::exchange(lane.is_busy, false)) return;
    lane.copied.wait();
    const PinnedMemory& results = lane.downloaded;
    request.overflowed |= *results.as<int>() != 0;
    const std::vector<size_t>& rows = lane.yield.output_rows;
    for (size_t slot = 0; slot < rows.size(); ++slot) {
      const auto [log10_norm, constant_share, failed] = results.as<Status>(lane.statuses_at)[slot];
      if (failed) request.failures.push_back({rows[slot], log10_norm});
      if (request.measures) request.measures[rows[slot]] = {log10_norm, constant_share};
    }
    for (const auto [slot, weight] : lane.yield.derivatives) {
      const Dot& dot = results.as<Dot>(lane.dots_at)[slot];
      const double sum = std::accumulate(dot.parts, dot.parts + kDotParts, 0.0);
      const int shift = int(std::clamp<int64_t>(dot.shift, -4096, 4096));
      request.add_derivative(weight, std::ldexp(sum, shift));
    }
    if (!request.host_out) return;
    // On several threads, since the caller's array is often fresh pages.
    crew.for_each(rows.size(), vector_bytes_, [&](size_t slot) {
      std::memcpy(request.host_out + rows[slot] * settings_.dim,
                  results.as(lane.outputs_at + slot * vector_bytes_), vector_bytes_);
    });
  }

  const Settings& settings_;
  bool convolves_;
  size_t vector_bytes_, slot_bytes_, slots_budget_;
  Translator<T> translator_;
  SpareArenas arenas_;
  Fft<T> fft_;
  LabelCache<T> labels_;
  DeviceMemory orders_, program_, slots_, scales_, sums_, staging_[2];
  std::vector<const T*> places_;  // what Program::places stand for
  Stream copies_;
  Lane lanes_[2];
  size_t turn_ = 0;
};

}  // namespace dtk::cuda
