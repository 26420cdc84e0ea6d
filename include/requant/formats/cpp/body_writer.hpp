// The body of a node as C++, inside that node's layer.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/formats/cpp/operands.hpp>
#include <requant/runtime/node_planner.hpp>
#include <requant/runtime/program.hpp>

namespace requant::detail::cpp {

/// Calls the rule for the layer's operator. rules.hpp defines it.
REQUANT_LAZY void write_layer(layer_writer& layer);

/// Its layers are namespaces within that of the node, and its tensors lie where the interpreter's plan has them, in one
/// temporary. Make all the bodies of a node before anything else of its layer, whose names theirs would shadow.
class body_writer {
 public:
  /// `inputs` are those of `plan_body`, so a body that the shape rule has planned needs none.
  REQUANT_LAZY body_writer(layer_writer& outer, std::size_t index, std::vector<operand> inputs = {})
      : outer_(outer),
        name_(text("body_", index)),
        plan_(std::static_pointer_cast<const program>(outer.context.plan_body(index, std::move(inputs)))) {
    require(plan_ != nullptr, "a shape in its body depends on data");
    for (const instruction& current : plan_->instructions) {
      if (current.run) within(describe(*current.source), [&] { add_layer(current); });
      for (std::size_t i = 0; i < current.output_ids.size(); ++i) {
        computed_.emplace(current.output_ids[i], current.results[i]);
      }
    }
  }

  /// Gives bodies of which one runs at a time their memory.
  REQUANT_LAZY static void share_memory(layer_writer& outer, const std::vector<body_writer*>& bodies) {
    std::size_t bytes = 1;
    std::vector<std::string> scratch_sizes;
    for (const body_writer* body : bodies) {
      bytes = std::max(bytes, body->plan_->tensor_bytes + body->temporary_bytes_);
      scratch_sizes.insert(scratch_sizes.end(), body->scratch_sizes_.begin(), body->scratch_sizes_.end());
    }
    if (!scratch_sizes.empty()) outer.scratch("std::max(" + list_of(scratch_sizes) + ")");
    const std::string memory = outer.temporary(dtype::int64, ceil_div(bytes, sizeof(std::int64_t)));
    outer.statement("[[maybe_unused]] std::byte* const body_memory = ", writable_bytes_of(memory), ".data();");
  }

  /// Has the body read its input `index` where the node's input `node_index` lies.
  REQUANT_LAZY void bind(std::size_t index, std::size_t node_index) {
    const operand& given = plan_->input_operands[index];
    if (!given.constant && given.size() > 0) bound_[plan_->input_locations[index].offset] = node_index;
  }

  /// Where to write an input that is not bound.
  REQUANT_LAZY std::string input(std::size_t index) {
    const operand& given = plan_->input_operands[index];
    return span_at(type_name(given.type), plan_->input_locations[index].offset, given.size());
  }

  REQUANT_LAZY std::string output(std::size_t index) {
    const operand& result = plan_->output_operands[index];
    if (result.constant) return outer_.define_array(text(name_, "_output_", index), *result.constant);
    return span_at("const " + type_name(result.type), plan_->output_locations[index].offset, result.size());
  }

  /// The statements that run it once.
  REQUANT_LAZY void write_calls(std::string_view indent = "") {
    for (const inner_layer& layer : layers_) {
      std::string arguments;
      for (std::size_t i = 0; i < layer.spans.size(); ++i) {
        arguments +=
            (i == 0 ? "" : ",\n      ") + span_at(layer.spans[i].element(), layer.offsets[i], layer.spans[i].count);
      }
      const std::string call = text(layer.name, "::run(", arguments, layer.has_scratch ? ", scratch)" : ")");
      layer.may_fail ? outer_.fail_if("!" + call, indent) : outer_.statement(indent, call, ";");
    }
  }

 private:
  struct inner_layer {
    std::string name;
    std::vector<layer_span> spans;
    std::vector<std::size_t> offsets;  ///< of each span
    bool has_scratch = false;
    bool may_fail = false;
  };

  REQUANT_LAZY std::optional<operand> operand_of(value_id id) const {
    if (id == no_value) return std::nullopt;
    return computed_.contains(id) ? computed_.at(id) : operand_of_constant(plan_->model->values[id]);
  }

  REQUANT_LAZY void add_layer(const instruction& current) {
    const node& subject = *current.source;
    std::vector<std::optional<operand>> inputs(subject.inputs.size());
    std::ranges::transform(subject.inputs, inputs.begin(), [&](value_id id) { return operand_of(id); });
    node_planner<> context(plan_->model, subject, std::move(inputs), plan_->settings);
    context.infer();
    layer_writer writer(*plan_->model, subject, context, outer_.operators, outer_.cpu);
    write_layer(writer);

    const std::string name = text(name_, "_layer_", layers_.size());
    outer_.declare(writer.in_namespace(name));
    if (writer.has_scratch()) scratch_sizes_.push_back(name + "::scratch_bytes");
    layers_.push_back(
        {name, writer.spans(), offsets_of(writer.spans(), current), writer.has_scratch(), writer.may_fail()});
  }

  /// Temporaries lie after the tensors.
  REQUANT_LAZY std::vector<std::size_t> offsets_of(const std::vector<layer_span>& spans, const instruction& current) {
    const auto place_among = [](const std::vector<value_id>& ids, value_id id) {
      return static_cast<std::size_t>(std::ranges::find(ids, id) - ids.begin());
    };
    std::vector<std::size_t> offsets;
    std::size_t used = 0;
    for (const layer_span& span : spans) {
      if (span.use == layer_span::role::input) {
        offsets.push_back(current.inputs[place_among(current.input_ids, span.id)].offset);
      } else if (span.use == layer_span::role::output) {
        offsets.push_back(current.outputs[place_among(current.output_ids, span.id)].offset);
      } else {
        offsets.push_back(plan_->tensor_bytes + used);
        used += round_up(span.count * size_of(span.type), sizeof(std::int64_t));
      }
    }
    temporary_bytes_ = std::max(temporary_bytes_, used);
    return offsets;
  }

  REQUANT_LAZY std::string span_at(const std::string& element, std::size_t offset, std::size_t count) {
    const bool is_bound = count > 0 && bound_.contains(offset);
    const std::string first =
        is_bound ? bytes_of(outer_.input_span(bound_.at(offset))) + ".data()" : text("body_memory + ", offset);
    return text("at<", element, ">(", first, ", ", count, ")");
  }

  layer_writer& outer_;
  std::string name_;
  std::shared_ptr<const program> plan_;
  std::map<value_id, operand> computed_;
  std::map<std::size_t, std::size_t> bound_;  ///< from the offset of an input to the node's input
  std::vector<inner_layer> layers_;
  std::vector<std::string> scratch_sizes_;
  std::size_t temporary_bytes_ = 0;
};

}  // namespace requant::detail::cpp
