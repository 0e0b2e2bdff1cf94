#include "plan/planner.hpp"

#include "plan/kernels.hpp"
#include "plan/reversal.hpp"
#include "plan/sharing.hpp"

namespace dtk::plan {
namespace {

template <class Kernel>
void record_with(const Task& task, Recorder& recorder, size_t first, size_t last) {
  if (task.running == Running::kInOrder) {
    Kernel kernel(recorder);
    Recursion recursion(kernel);
    for (size_t i = first; i < last; ++i) {
      recursion.run(task.forest, task.row(i), Kernel::kCountsLeaves);
      recorder.end_row();
    }
  } else {
    Sharing<Kernel> sharing(recorder, task.nodes(first, last));
    for (size_t i = first; i < last; ++i) {
      sharing.run(task.forest, task.row(i));
      recorder.end_row();
    }
  }
  recorder.end_rows();
}

void record(const Task& task, Recorder& recorder, size_t first, size_t last) {
  if (task.weights.is_partial()) {
    record_with<PartialTrees>(task, recorder, first, last);
  } else {
    record_with<WholeProductions>(task, recorder, first, last);
  }
}

// About how many operations the forward pass takes.
size_t expected_ops(const Task& task, size_t first, size_t last) {
  return (task.weights.is_partial() ? 3 : 1) * task.nodes(first, last);
}

}  // namespace

Plan plan_forward(const Task& task, size_t first, size_t last, Arena* arena) {
  Plan plan(expected_ops(task, first, last), arena);
  Recorder recorder(task, plan, task.nodes(first, last), task.weights.scale, false);
  record(task, recorder, first, last);
  const bool in_waves = task.running == Running::kInWaves;
  const uint32_t next_wave = plan.last_wave() + 1;
  for (size_t i = 0; i < last - first; ++i) {
    Op output{Kind::kOutput, recorder.total_of(i)};
    output.row = task.row(first + i);
    if (in_waves) output.dots[0] = plan.dot(output.a, output.a, next_wave);
    plan.add(output);
  }
  if (in_waves) plan.schedule();
  return plan;
}

Plan plan_backward(const Task& task, Wanted wanted, size_t first, size_t last, Arena* arena) {
  Plan plan(3 * expected_ops(task, first, last), arena);
  const bool normalize = task.settings.normalize;
  Recorder recorder(task, plan, task.nodes(first, last), normalize ? 1 : 0, wanted.weights);
  record(task, recorder, first, last);
  const uint32_t next_wave = plan.last_wave() + 1;
  Reversal reversal(plan, task.running, wanted, recorder.marked_values());
  for (size_t i = 0; i < last - first; ++i) {
    const Term direction = plan.load(kDirections, task.row(first + i));
    Term gradient = task.weights.scale * direction;
    if (normalize) {
      Op project{Kind::kProject, plan.sum({direction}), recorder.total_of(i)};
      if (!wanted.holds_norm) project.dots[0] = plan.dot(project.a, project.b, next_wave);
      project.dots[1] = plan.dot(project.b, project.b, next_wave);
      gradient = {1, plan.add(project)};
    }
    reversal.start(recorder.summands_of(i), gradient);
  }
  reversal.run();
  if (task.running == Running::kInWaves) plan.schedule();
  return plan;
}

Plan plan_products(const int64_t* u_rows, const int64_t* v_rows, size_t first, size_t last,
                   Arena* arena) {
  Plan plan(4 * (last - first), arena);
  FlatMap<Sum> loaded[2];  // a broadcast operand is transformed once
  const auto operand = [&](Table table, int64_t row) {
    return loaded[table].get(row, [&] { return plan.sum({plan.load(table, size_t(row))}); });
  };
  for (size_t i = first; i < last; ++i) {
    const Sum u = operand(kLabels, u_rows[i]), v = operand(kWords, v_rows[i]);
    Op output{Kind::kOutput, plan.sum({plan.product(u, v)})};
    output.row = i;
    plan.add(output);
  }
  plan.schedule();
  return plan;
}

}  // namespace dtk::plan
