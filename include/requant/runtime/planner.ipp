// The planner's walk over a graph: folding, fusing, and laying out the arena.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <requant/core/work_meter.hpp>
#include <requant/graph/structure.hpp>
#include <requant/runtime/arena.hpp>
#include <requant/runtime/node_planner.hpp>
#include <requant/runtime/planner.hpp>
#include <requant/runtime/row_chains.hpp>

namespace requant::detail {

class planner {
 public:
  REQUANT_LAZY static std::shared_ptr<const program> plan(const region& part, std::vector<operand> inputs,
                                                          const planning_settings& settings) {
    const allowance_use use(settings.allowed);
    const work_meter meter;
    planner builder(part, settings);
    builder.add_inputs(std::move(inputs));
    for (const node* current : part.nodes) {
      builder.add_node(*current);
    }
    return builder.finish();
  }

 private:
  /// What is known of a value. One that waits for data has no operand.
  struct slot {
    std::optional<operand> known;
    arena_layout::buffer_id buffer = 0;
    std::size_t uses = 0;
    std::size_t fusable_writer = no_node;  ///< the instruction that writes it, if that accepts an epilogue
    std::size_t sole_writer = no_node;     ///< the one that writes it, unless it is a view of what has other readers
    bool is_bound = false;
    bool owns_buffer = false;  ///< its buffer may still be nested in another
    bool is_needed = false;    ///< a waiting node needs its elements
  };

  REQUANT_LAZY planner(const region& part, const planning_settings& settings)
      : part_(part), slots_(part.model->values.size()), result_(std::make_shared<program>()) {
    result_->model = part.model;
    result_->settings = settings;
    for (const node* current : part.nodes) {
      for (const value_id id : current->inputs) {
        if (id != no_value) count_use(id);
      }
    }
    for (const value_id id : part.outputs) {
      count_use(id);
    }
  }

  REQUANT_LAZY void count_use(value_id id) {
    const value& used = part_.model->values[id];
    if (slots_[id].uses++ == 0 && used.constant) slots_[id].known = operand_of_constant(used);
  }

  REQUANT_LAZY void add_inputs(std::vector<operand> inputs) {
    std::ranges::for_each(part_.bound_inputs, [&](value_id id) { slots_[id].is_bound = true; });
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      define(part_.inputs[i], inputs[i]);
    }
    if (result_->settings.keeps_values && part_.nodes.size() == part_.model->nodes.size()) {
      result_->instructions.push_back({.model = part_.model.get(), .output_ids = part_.inputs, .results = inputs});
    }
    result_->input_operands = std::move(inputs);
  }

  REQUANT_LAZY void define(value_id id, const operand& known) {
    slots_[id].known = known;
    if (known.constant) return;
    require_memory(known.size(), size_of(known.type), "a tensor");
    slots_[id].buffer = arena_.add(slots_[id].is_bound ? sizeof(std::byte*) : known.bytes());
  }

  REQUANT_LAZY void add_node(const node& current) {
    std::vector<std::optional<operand>> inputs;
    for (const value_id id : current.inputs) {
      if (id != no_value && !slots_[id].known) {
        waiting_.push_back(&current);
        return;
      }
      inputs.push_back(id == no_value ? std::nullopt : slots_[id].known);
    }
    node_planner<> single(part_.model, current, std::move(inputs), result_->settings, result_->state_bytes,
                          find_views_);
    const auto plan_now = [&] {
      single.infer();
      single.prepare();
      return true;
    };
    const auto wait = [&](const value_needed& needed) {
      slots_[needed.id].is_needed = true;
      waiting_.push_back(&current);
      return false;
    };
    if (!catching<value_needed>(plan_now, wait)) return;
    if (single.has_constant_inputs() && single.requests().state_bytes == 0) single.fold();
    add_instruction(single);
  }

  REQUANT_LAZY void add_instruction(node_planner<>& single) {
    instruction& planned = single.planned();
    const node& source = *planned.source;
    const node_requests& requests = single.requests();
    result_->state_bytes += requests.state_bytes;
    planned.input_ids = source.inputs;
    planned.inputs.assign(source.inputs.size(), {});
    for (const std::size_t index : requests.released_inputs) {
      if (!result_->settings.keeps_values) planned.input_ids[index] = no_value;
    }
    for (std::size_t i = 0; i < source.inputs.size() && planned.run; ++i) {
      if (planned.input_ids[i] != no_value && single.input(i).constant)
        planned.inputs[i] = hold(single.input(i).constant);
    }
    for (std::size_t i = 0; i < source.outputs.size(); ++i) {
      if (!source.has_output(i)) continue;
      define(source.outputs[i], planned.results[i]);
      slots_[source.outputs[i]].owns_buffer = !planned.results[i].constant;
    }
    if (requests.is_view) share_buffer(source.outputs[0], source.inputs[0]);

    if (!result_->settings.keeps_values) {
      if (!planned.run) return pass_over(source, requests.is_view);
      for (const auto& [index, count] : requests.skipped_views) {
        skip_views(planned.input_ids[index], count);
      }
      if (!planned.is_staged()) {
        if (fuse(planned)) return;
        chain(planned);
        grant(requests, source);
      }
    }
    result_->instructions.push_back(std::move(planned));
  }

  /// A node without a step hands its input on as it is, or else does not read it at all.
  REQUANT_LAZY void pass_over(const node& source, bool is_view) {
    if (is_view) {
      const slot& original = slots_[source.inputs[0]];
      if (original.uses == 1) slots_[source.outputs[0]].sole_writer = original.sole_writer;
      return;
    }
    for (const value_id id : source.inputs) {
      if (id != no_value) --slots_[id].uses;
    }
  }

  /// The instruction whose result has no use but one read of `id`; null if there is none.
  REQUANT_LAZY instruction* writer_only_for(value_id id) const {
    if (id == no_value || slots_[id].uses != 1 || slots_[id].sole_writer == no_node) return nullptr;
    instruction& writer = result_->instructions[slots_[id].sole_writer];
    return writer.model != nullptr && writer.epilogues.empty() ? &writer : nullptr;
  }

  REQUANT_LAZY std::vector<strided_view> views_before(value_id id) const {
    constexpr std::size_t most_views = 8;
    std::vector<strided_view> views;
    for (const instruction* copy = writer_only_for(id); copy != nullptr && copy->view && views.size() < most_views;
         copy = writer_only_for(copy->input_ids[0])) {
      views.push_back(*copy->view);
    }
    return views;
  }

  REQUANT_LAZY void skip_views(value_id& id, std::size_t count) {
    for (; count > 0; --count) {
      id = std::exchange(*writer_only_for(id), {}).input_ids[0];
    }
  }

  /// Makes the writer of input 0 an earlier stage, if both work by the same rows.
  REQUANT_LAZY void chain(instruction& planned) {
    if (!planned.rows || !planned.rows->takes_rows || planned.input_ids[0] != planned.source->inputs[0]) return;
    instruction* const writer = writer_only_for(planned.input_ids[0]);
    if (writer == nullptr || !writer->rows || writer->rows->rows != planned.rows->rows) return;
    chain_before(planned, std::exchange(*writer, {}), result_->settings.threads);
  }

  REQUANT_LAZY location hold(const shared_tensor& contents) {
    return locate_constant(*result_->constants.emplace_back(contents));
  }

  REQUANT_LAZY void share_buffer(value_id follower, value_id leader) {
    slots_[follower].buffer = slots_[leader].buffer;
    slots_[follower].owns_buffer = slots_[leader].owns_buffer;
    slots_[follower].is_bound = slots_[leader].is_bound;
  }

  REQUANT_LAZY void grant(const node_requests& requests, const node& source) {
    if (source.has_output(0) && !requests.is_view) slots_[source.outputs[0]].sole_writer = result_->instructions.size();
    if (requests.accepts_epilogue) slots_[source.outputs[0]].fusable_writer = result_->instructions.size();
    for (const auto& [index, offset] : requests.placed_inputs) {
      const slot& placed = slots_[source.inputs[index]];
      if (placed.owns_buffer && !arena_.is_nested(placed.buffer)) {
        arena_.nest(placed.buffer, slots_[source.outputs[0]].buffer, offset);
      }
    }
  }

  /// Makes an elementwise instruction an epilogue of the latest writer whose result only it reads. That writer moves
  /// down to here, where the instruction's other inputs are ready.
  REQUANT_LAZY bool fuse(instruction& planned) {
    if (!planned.compute || planned.scratch_bytes > 0) return false;
    value_id host = no_value;
    for (const value_id id : planned.source->inputs) {
      if (id == no_value || slots_[id].fusable_writer == no_node || slots_[id].uses != 1) continue;
      const operand& candidate = *slots_[id].known;
      const bool fits =
          candidate.size() == planned.results[0].size() && candidate.bytes() == planned.results[0].bytes();
      if (fits && (host == no_value || slots_[id].fusable_writer > slots_[host].fusable_writer)) host = id;
    }
    if (host == no_value || result_->instructions[slots_[host].fusable_writer].output_ids.size() != 1) return false;

    const value_id output = planned.output_ids[0];
    instruction writer = std::exchange(result_->instructions[slots_[host].fusable_writer], {});
    writer.epilogues.push_back(std::move(planned));
    share_buffer(output, host);
    slots_[output].fusable_writer = result_->instructions.size();
    result_->instructions.push_back(std::move(writer));
    return true;
  }

  /// The waiting nodes, as a region whose inputs are all that they, and the graph's outputs, take from this program.
  REQUANT_LAZY remainder make_remainder() const {
    remainder later{.rest = {.model = part_.model, .nodes = waiting_, .outputs = part_.outputs}};
    std::vector<bool> is_passed(slots_.size());
    const auto pass = [&](value_id id) {
      if (id == no_value || !slots_[id].known || part_.model->values[id].constant || is_passed[id]) return;
      is_passed[id] = true;
      later.rest.inputs.push_back(id);
      later.needed.push_back(slots_[id].is_needed);
    };
    for (const node* current : waiting_) {
      std::ranges::for_each(current->inputs, pass);
    }
    std::ranges::for_each(part_.outputs, pass);
    return later;
  }

  REQUANT_LAZY void touch(const std::vector<value_id>& ids, std::size_t time) {
    for (const value_id id : ids) {
      if (id != no_value && !slots_[id].known->constant) arena_.touch(slots_[id].buffer, time);
    }
  }

  REQUANT_LAZY void touch(const instruction& planned, std::size_t time) {
    touch(planned.input_ids, time);
    touch(planned.output_ids, time);
    for (const instruction& fused : planned.epilogues) {
      touch(fused, time);
    }
    for (const instruction& stage : planned.earlier) {
      touch(stage, time);
    }
  }

  REQUANT_LAZY location locate(value_id id) {
    if (id == no_value) return {};
    const operand& known = *slots_[id].known;
    if (known.constant) return hold(known.constant);
    return {nullptr, arena_.offset(slots_[id].buffer), known.bytes(), slots_[id].is_bound};
  }

  REQUANT_LAZY std::vector<location> locate(const std::vector<value_id>& ids) {
    std::vector<location> locations(ids.size());
    std::ranges::transform(ids, locations.begin(), [&](value_id id) { return locate(id); });
    return locations;
  }

  REQUANT_LAZY void locate(instruction& planned) {
    for (std::size_t i = 0; i < planned.inputs.size(); ++i) {
      if (planned.inputs[i].fixed == nullptr) planned.inputs[i] = locate(planned.input_ids[i]);
    }
    planned.outputs = locate(planned.output_ids);
    planned.locate_staged(arena_.bytes());
    lay_out_chain(planned, result_->settings.threads);
    for (instruction& stage : planned.earlier) {
      locate(stage);
    }
    result_->scratch_bytes = std::max(result_->scratch_bytes, planned.scratch_bytes);
    for (instruction& fused : planned.epilogues) {
      locate(fused);
    }
  }

  REQUANT_LAZY std::shared_ptr<const program> finish() {
    if (!waiting_.empty()) result_->deferred = make_remainder();
    const std::vector<value_id>& outputs = result_->deferred ? result_->deferred->rest.inputs : part_.outputs;
    std::vector<instruction>& instructions = result_->instructions;
    std::erase_if(instructions, [](const instruction& planned) { return planned.model == nullptr; });

    // Inputs live to the end, so that a caller who changes only one of them can run again.
    touch(part_.inputs, 0);
    for (std::size_t time = 0; time < instructions.size(); ++time) {
      touch(instructions[time], time);
    }
    touch(part_.inputs, instructions.size());
    touch(outputs, instructions.size());
    arena_.place();

    for (instruction& planned : instructions) {
      locate(planned);
    }
    result_->input_locations = locate(part_.inputs);
    result_->output_locations = locate(outputs);
    for (const value_id id : outputs) {
      result_->output_operands.push_back(*slots_[id].known);
    }
    result_->tensor_bytes = arena_.bytes();
    result_->live_tensor_bytes = arena_.peak_live_bytes();
    require_memory(result_->memory_bytes(), 1, "the arena");
    return result_;
  }

  const region& part_;
  std::vector<slot> slots_;
  std::vector<const node*> waiting_;
  arena_layout arena_;
  std::shared_ptr<program> result_;
  offered_views find_views_ = [this](value_id id) { return views_before(id); };
};

REQUANT_API std::shared_ptr<const program> plan_region(const region& part, std::vector<operand> inputs,
                                                       const planning_settings& settings) {
  return planner::plan(part, std::move(inputs), settings);
}

REQUANT_API void check_input_shape(const value& input, const shape& given) {
  element_count(given);
  const auto fits = [](std::int64_t declared, std::int64_t actual) {
    return declared == dynamic_extent || declared == actual;
  };
  if (input.extents && !std::ranges::equal(*input.extents, given, fits)) {
    fail("input '", input.name, "' has the shape ", *input.extents, ", not ", given);
  }
}

REQUANT_API std::shared_ptr<const program> plan_graph(const std::shared_ptr<const graph>& model,
                                                      std::span<const shape> input_shapes,
                                                      const planning_settings& settings) {
  require(input_shapes.size() == model->inputs.size(), "the model takes ", model->inputs.size(), " inputs, not ",
          input_shapes.size());
  std::vector<operand> inputs;
  for (std::size_t i = 0; i < input_shapes.size(); ++i) {
    const value& input = model->values[model->inputs[i]];
    check_input_shape(input, input_shapes[i]);
    if (input.quantized) check_fits(*input.quantized, input_shapes[i]);
    inputs.push_back({input.quantized ? input.quantized->storage() : input.type, input_shapes[i], input.quantized});
  }
  return plan_region(region::whole(model), std::move(inputs), settings);
}

REQUANT_API std::shared_ptr<const graph> share_checked(graph model) {
  check_structure(model);
  return std::make_shared<const graph>(std::move(model));
}

}  // namespace requant::detail
