// Plans and contexts.
#include <algorithm>
#include <cstddef>
#include <iterator>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <requant/runtime/context.hpp>

#include "cli/machine.hpp"
#include "model.hpp"
#include "threads.hpp"

using c_interface::bytes_at;
using c_interface::created;
using c_interface::guarded;
using c_interface::items_at;
using c_interface::required;

static_assert(REQUANT_ARENA_ALIGNMENT == requant::plan::arena_alignment);

struct requant_plan {
  requant_plan(const requant::graph& model, std::span<const requant::shape> shapes,
               const requant::plan_options& options)
      : planned(model, shapes, options) {
    describe(model, model.inputs, planned.inputs(), inputs);
    describe(model, model.outputs, planned.outputs(), outputs);
  }

  static void describe(const requant::graph& model, std::span<const requant::value_id> ids,
                       std::span<const requant::operand> operands, c_interface::tensor_infos& infos) {
    for (std::size_t i = 0; i < operands.size(); ++i) {
      infos.add({model.values[ids[i]].name, operands[i].type, operands[i].extents, operands[i].quantized});
    }
  }

  requant::plan planned;
  c_interface::tensor_infos inputs;
  c_interface::tensor_infos outputs;
};

struct requant_context {
  requant_context(const requant_plan& plan, std::shared_ptr<requant::executor> shared, std::span<std::byte> arena)
      : threads(std::move(shared)), running(plan.planned, threads.get(), arena) {
    inputs.reserve(plan.inputs.size());
    outputs.reserve(plan.outputs.size());
  }

  std::shared_ptr<requant::executor> threads;
  requant::context running;

  // The caller's buffers during a run. They are kept so that it allocates nothing.
  std::vector<std::span<const std::byte>> inputs;
  std::vector<std::span<std::byte>> outputs;
};

requant_error* requant_plan_create(const requant_model* model, const requant_shape* shapes, size_t shape_count,
                                   const requant_threads* threads, const char* const* options, requant_plan** plan) {
  return created(plan, "plan", [&] {
    const requant::graph& graph = *required(model, "model")->held.graph;
    const cli::machine_arguments machine = c_interface::arguments_from(cli::call::machine, options).machine;
    if (machine.threads > 1) throw cli::usage_error("--threads: a plan takes those of requant_threads_create");
    requant::plan_options running = cli::machine(machine).options();
    running.threads = c_interface::executor_of(threads).get();
    running.limits = cli::limits_of(machine);

    std::vector<requant::shape> extents;
    std::ranges::transform(items_at(shapes, shape_count, "shapes"), std::back_inserter(extents),
                           c_interface::shape_from);
    return std::make_unique<requant_plan>(graph, extents.empty() ? requant::declared_shapes(graph) : extents, running);
  });
}

const requant_tensor_info* requant_plan_input(const requant_plan* plan, size_t index) {
  return plan == nullptr ? nullptr : plan->inputs.at(index);
}

const requant_tensor_info* requant_plan_output(const requant_plan* plan, size_t index) {
  return plan == nullptr ? nullptr : plan->outputs.at(index);
}

size_t requant_plan_arena_bytes(const requant_plan* plan) { return plan == nullptr ? 0 : plan->planned.arena_bytes(); }

void requant_plan_free(requant_plan* plan) { delete plan; }

requant_error* requant_context_create(const requant_plan* plan, const requant_threads* threads, void* arena,
                                      size_t arena_bytes, requant_context** context) {
  return created(context, "context", [&] {
    return std::make_unique<requant_context>(*required(plan, "plan"), c_interface::executor_of(threads),
                                             bytes_at(arena, arena_bytes, "arena"));
  });
}

requant_error* requant_context_run(requant_context* context, const requant_const_buffer* inputs, size_t input_count,
                                   const requant_buffer* outputs, size_t output_count) {
  return guarded([&] {
    requant_context& self = *required(context, "context");
    self.inputs.clear();
    self.outputs.clear();
    for (const requant_const_buffer& input : items_at(inputs, input_count, "inputs")) {
      self.inputs.push_back(bytes_at(input.data, input.bytes, "inputs[].data"));
    }
    for (const requant_buffer& output : items_at(outputs, output_count, "outputs")) {
      self.outputs.push_back(bytes_at(output.data, output.bytes, "outputs[].data"));
    }
    self.running.run(self.inputs, self.outputs);
  });
}

requant_error* requant_context_input(requant_context* context, size_t index, requant_buffer* place) {
  return guarded([&] {
    *required(place, "place") = {};
    const std::span<std::byte> bytes = required(context, "context")->running.input(index);
    *place = {bytes.data(), bytes.size()};
  });
}

requant_error* requant_context_run_in_place(requant_context* context) {
  return guarded([&] { required(context, "context")->running.run(); });
}

requant_error* requant_context_output(const requant_context* context, size_t index, requant_shape* shape,
                                      requant_const_buffer* place) {
  return guarded([&] {
    *required(place, "place") = {};
    const std::span<const std::byte> bytes = required(context, "context")->running.output(index);
    *place = {bytes.data(), bytes.size()};
    if (shape != nullptr) *shape = c_interface::view_of(context->running.output_shape(index));
  });
}

requant_const_buffer requant_context_state(requant_context* context) {
  if (context == nullptr) return {};
  const std::span<const std::byte> state = context->running.state();
  return {state.data(), state.size()};
}

requant_error* requant_context_restore(requant_context* context, const void* state, size_t bytes) {
  return guarded([&] { required(context, "context")->running.restore(bytes_at(state, bytes, "state")); });
}

void requant_context_reset(requant_context* context) {
  if (context != nullptr) context->running.reset();
}

void requant_context_free(requant_context* context) { delete context; }
