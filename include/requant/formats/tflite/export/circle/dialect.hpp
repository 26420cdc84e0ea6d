// From a graph to the builtins of a .circle file. The rules of .tflite spell each node, and then whatever the runtime
// has no kernel for is replaced. At the end, all bytes become uint8.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <requant/formats/common/unsigned_bytes.hpp>
#include <requant/formats/tflite/export/circle/layers.hpp>
#include <requant/formats/tflite/export/circle/movement.hpp>
#include <requant/formats/tflite/export/circle/own_builtins.hpp>
#include <requant/formats/tflite/export/exporter.hpp>

namespace requant::detail::tflite::writing::for_circle {

/// The result of the first substitute that applies.
REQUANT_LAZY std::optional<tensor_id> substitute_for(const lacking_builtin& lacking) {
  static constexpr std::pair<builtin, substitute> substitutes[] = {
      {builtin::arg_max, pick_among_floats<>},
      {builtin::batch_matmul, swap_factors<>},
      {builtin::ceil, mirror<builtin::floor>},
      {builtin::concatenation, pick_among_floats<>},
      {builtin::conv_2d, convolve_each_group<>},
      {builtin::fully_connected, convolve_rows<>},
      {builtin::gather, pick_among_floats<>},
      {builtin::hard_swish, spell_out_hard_swish<>},
      {builtin::maximum, pick_among_floats<>},
      {builtin::mean, average_columns<>},
      {builtin::minimum, pick_among_floats<>},
      {builtin::mirror_pad, gather_reflections<>},
      {builtin::pad, pad_each_axis<>},
      {builtin::pad, pick_among_floats<>},
      {builtin::padv2, pad_each_axis<>},
      {builtin::padv2, pick_among_floats<>},
      {builtin::prelu, spell_out_prelu<>},
      {builtin::quantize, rescale_by_convolution<>},
      {builtin::reduce_max, pool_each_axis<>},
      {builtin::reduce_min, mirror<builtin::reduce_max>},
      {builtin::reduce_min, pick_among_floats<>},
      {builtin::resize_nearest_neighbor, gather_nearest<>},
      {builtin::reverse_v2, gather_backwards<>},
      {builtin::select_v2, pick_among_floats<>},
      {builtin::sign, spell_out_sign<>},
      {builtin::slice, slice_each_axis<>},
      {builtin::slice, slice_with_steps<>},
      {builtin::slice, pick_among_floats<>},
      {builtin::strided_slice, slice_each_axis<>},
      {builtin::transpose, pick_among_floats<>},
      {builtin::transpose_conv, convolve_spread_pixels<>},
  };
  for (const auto& [code, attempt] : substitutes) {
    if (code != lacking.step.code) continue;
    if (const std::optional<tensor_id> result = attempt(lacking)) return result;
  }
  return std::nullopt;
}

REQUANT_LAZY std::vector<file_operator> take_operators(file_graph& part, std::size_t first) {
  std::vector<file_operator> taken(part.operators.begin() + static_cast<std::ptrdiff_t>(first), part.operators.end());
  part.operators.resize(first);
  return taken;
}

/// The tensors that have given way to others.
class replacements {
 public:
  void note(tensor_id old, tensor_id now) { table_[old] = now; }
  REQUANT_LAZY tensor_id operator()(tensor_id id) const { return table_.contains(id) ? table_.at(id) : id; }

 private:
  std::map<tensor_id, tensor_id> table_;
};

/// Replaces the operators from `first` on that the runtime lacks, and those that it lacks among their substitutes.
REQUANT_LAZY void keep_to_kernels(const node_export& subject, std::size_t first, circle_runtime runtime,
                                  replacements& current) {
  file_graph& part = subject.file.main;
  for (file_operator& step : take_operators(part, first)) {
    std::ranges::transform(step.inputs, step.inputs.begin(), std::cref(current));
    const std::string missing = missing_kernel(part, step, runtime);
    if (missing.empty()) {
      part[step.outputs[0]].view_of = current(part[step.outputs[0]].view_of);
      part.operators.push_back(std::move(step));
      continue;
    }
    const std::size_t start = part.operators.size();
    const std::optional<tensor_id> result = substitute_for({subject.make, step});
    if (!result) fail("there is no kernel for ", missing);
    const tensor_id shaped = subject.make.reshape(*result, part[step.outputs[0]].dims());
    keep_to_kernels(subject, start, runtime, current);
    current.note(step.outputs[0], current(shaped));
  }
}

/// A Table of bytes is one builtin, if the runtime has that. Otherwise its codes, as uint8, are indices into its
/// entries.
REQUANT_LAZY void write_table_for(const node_export& table, circle_runtime runtime) {
  const auto& make = table.make;
  file_graph& part = table.file.main;
  const std::size_t first = part.operators.size();
  require(table.as<ops::table>().entries && !table.as<ops::table>().form, "it has no entry for each code");
  if (quantization_of(table.input(0)).codes == qint<8>::codes) {
    write_table(table);
    if (part.operators.size() == first + 1 && missing_kernel(part, part.operators.back(), runtime).empty()) return;
    part.operators.resize(first);
  }
  tensor_id codes = table.in(0);
  if (make[codes].type == dtype::int8)
    codes = make.emit(builtin::quantize, {codes}, as_unsigned_bytes(make.like(codes)));
  // onert takes the scale off the tensor that a CAST reads, for all its readers and its writer. So that is a copy.
  table.give(look_up(table, *table.as<ops::table>().entries, make.copy(codes, make.dims(codes))));
}

template <circle_runtime Runtime>
void write_for(const node_export& subject) {
  const node& source = subject.source;
  require(!source.is<ops::average_pool>() || subject.input(0).type != dtype::int8,
          "on uint8, AVERAGE_POOL_2D rounds ties in another way");
  require(!source.is<ops::fully_connected, ops::linear>() || !subject.as<stated_stage>().rounds,
          "it states a rounding of its own");
  const std::size_t first = subject.file.main.operators.size();
  if (source.is<ops::table>()) {
    write_table_for(subject, Runtime);
  } else if (!write_own_builtin(subject, Runtime)) {
    write_node(subject);
  }
  replacements current;
  keep_to_kernels(subject, first, Runtime, current);
  for (std::size_t index = 0; index < source.outputs.size(); ++index) {
    if (const std::optional<tensor_id> result = subject.given(index)) subject.give(current(*result), index);
  }
}

/// Drops the operators that only change the sign of bytes, and moves all codes of int8 up by 128. An output that
/// another operator reads becomes a copy, since onert reuses the memory of such a tensor.
REQUANT_LAZY void finish_graph(file_graph& part) {
  replacements current;
  std::set<tensor_id> read;
  for (file_operator& step : take_operators(part, 0)) {
    const bool is_idle = only_changes_sign(part, step);
    std::ranges::transform(step.inputs, step.inputs.begin(), std::cref(current));
    read.insert(step.inputs.begin(), step.inputs.end());
    is_idle ? current.note(step.outputs[0], step.inputs[0]) : part.operators.push_back(std::move(step));
  }
  for (file_tensor& held : part.tensors) {
    held.view_of = no_tensor;
    if (held.quantized && held.type == dtype::int8) held = {as_unsigned_bytes(held)};
  }
  for (tensor_id& output : part.outputs) {
    if (read.contains(current(output)))
      output = file_builder<>(part, part[output].name).copy(current(output), part[output].dims());
  }
}

REQUANT_LAZY file_dialect dialect_for(circle_runtime runtime) {
  return {.format = circle_format,
          .target = "circle",
          .runtime = "ONE",
          .write = runtime == circle_runtime::onert ? write_for<circle_runtime::onert>
                                                    : write_for<circle_runtime::interpreter>,
          .finish = finish_graph<>};
}

/// What `attempt` gives for onert, or else for the interpreter. An error has the reasons of both.
template <class Attempt>
auto for_either_runtime(const Attempt& attempt) {
  std::vector<std::string> reasons;
  for (const circle_runtime runtime : {circle_runtime::onert, circle_runtime::interpreter}) {
    auto result = catching<error>([&] { return std::optional(attempt(runtime)); },
                                  [&](const error& cause) {
                                    reasons.emplace_back(cause.what());
                                    return std::nullopt;
                                  });
    if (result) return std::move(*result);
  }
  if (reasons[0] == reasons[1]) fail(reasons[0]);
  const bool has_lines = reasons[0].find('\n') != std::string::npos;
  fail("for onert, ", reasons[0], has_lines ? "\n" : "; ", "for ONE's interpreter, ", reasons[1]);
}

}  // namespace requant::detail::tflite::writing::for_circle
