// Keeping LiteRT from overwriting a tensor that it still needs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include <requant/formats/tflite/export/file_builder.hpp>

namespace requant::detail::tflite::writing {

inline bool may_work_in_place(builtin code) noexcept {
  return code == builtin::add || code == builtin::sub || code == builtin::mul || code == builtin::div ||
         code == builtin::softmax;
}

/// In LiteRT a RESHAPE shares the memory of its input, and the one reader of its result may write its own result there.
/// The planner counts the readers of that view and of the memory's first owner, but not of a tensor in between. So
/// where the memory is read again later, the reader gets a copy, made by a SLICE.
REQUANT_LAZY void copy_views_that_are_overwritten(file_graph& part) {
  std::map<tensor_id, tensor_id> sources;  // of each view
  std::map<tensor_id, int> readers;
  std::map<tensor_id, std::size_t> last_reads;
  const auto source_of = [&](tensor_id id) { return sources.contains(id) ? sources.at(id) : id; };
  for (std::size_t index = 0; index < part.operators.size(); ++index) {
    const file_operator& step = part.operators[index];
    if (step.code == builtin::reshape) sources.emplace(step.outputs[0], source_of(step.inputs[0]));
    for (const tensor_id id : step.inputs) {
      ++readers[id];
      last_reads[source_of(id)] = index;
    }
  }

  std::vector<file_operator> steps = std::exchange(part.operators, {});
  for (std::size_t index = 0; index < steps.size(); ++index) {
    file_operator& step = steps[index];
    for (tensor_id& id : step.inputs) {
      if (!may_work_in_place(step.code) || !sources.contains(id) || readers[id] > 1) continue;
      const shape& extents = part[id].dims();
      const bool fits = element_count(extents) == element_count(part[step.outputs[0]].dims());
      if (!fits || element_count(extents) == 1 || last_reads[source_of(id)] == index) continue;
      const file_builder<> make(part, part[id].name + ":copy");
      const shape line{static_cast<std::int64_t>(element_count(extents))};
      const tensor_id view = extents.size() > 5 ? make.copy(id, line) : id;
      const shape& whole = make.dims(view);
      id = make.reshape(
          make.emit(builtin::slice, {view, make.integers(shape(whole.size())), make.integers(whole)}, make.like(view)),
          extents);
    }
    part.operators.push_back(std::move(step));
  }
}

}  // namespace requant::detail::tflite::writing
