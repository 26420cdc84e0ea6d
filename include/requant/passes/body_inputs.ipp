// Matching the inputs of a node with those of its bodies.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <requant/ops/builtin.hpp>
#include <requant/passes/body_inputs.hpp>

namespace requant::detail {

/// The first input of a node that its bodies merely capture. From there on, a node's inputs are its bodies' last.
REQUANT_LAZY std::size_t first_capture(const node& subject) {
  if (subject.is<ops::branch>()) return 1;
  if (!subject.is<ops::loop>()) return subject.inputs.size();
  return 2 + static_cast<std::size_t>(std::max<std::int64_t>(subject.as<ops::loop>().states, 0));
}

REQUANT_API bool sink_constants(graph& model) {
  bool has_changed = false;
  for (node& current : model.nodes) {
    for (std::size_t i = current.inputs.size(); i-- > first_capture(current);) {
      if (!current.has_input(i) || !model.values[current.inputs[i]].constant) continue;
      const auto from_end = static_cast<std::ptrdiff_t>(current.inputs.size() - i);
      for (graph& body : current.bodies) {
        require(std::ssize(body.inputs) >= from_end, describe(current), ": a body does not fit the operands");
        value& inner = body.values[*(body.inputs.end() - from_end)];
        const value& outer = model.values[current.inputs[i]];
        inner = {inner.name, outer.type, outer.extents, outer.quantized, outer.constant};
        body.inputs.erase(body.inputs.end() - from_end);
      }
      current.inputs.erase(current.inputs.end() - from_end);
      has_changed = true;
    }
  }
  return has_changed;
}

REQUANT_API void describe_body_inputs(const graph& model, node& subject) {
  const bool is_loop = subject.is<ops::loop>();
  if (!is_loop && !subject.is<ops::branch>()) return;
  const std::size_t skipped = is_loop ? 0 : 1;
  for (graph& body : subject.bodies) {
    if (body.inputs.size() + skipped != subject.inputs.size()) continue;  // the planner reports it
    for (std::size_t i = skipped; i < subject.inputs.size(); ++i) {
      value& inner = body.values[body.inputs[i - skipped]];
      if (is_loop && i < 2) {
        inner.type = i == 0 ? dtype::int64 : dtype::boolean;
        inner.extents = shape{};
      } else if (subject.has_input(i)) {
        inner.type = model.values[subject.inputs[i]].type;
        inner.extents = model.values[subject.inputs[i]].extents;
        if (inner.extents && i < first_capture(subject)) std::ranges::fill(*inner.extents, dynamic_extent);
      }
    }
  }
}

}  // namespace requant::detail
