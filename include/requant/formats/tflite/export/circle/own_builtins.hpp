// Writing the builtins that only Circle has. Each rule tells whether its builtin computes the node.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include <requant/formats/tflite/export/circle/kernels.hpp>
#include <requant/formats/tflite/export/state.hpp>

namespace requant::detail::tflite::writing::for_circle {

/// Input `index` as a constant with a number for each of `count` channels, if it is constant and varies along the last
/// axis alone. `absent` stands for an input that is left out.
REQUANT_LAZY std::optional<tensor_id> channel_numbers(const node_export& subject, std::size_t index, std::int64_t count,
                                                      float absent) {
  if (!subject.source.has_input(index)) return subject.make.constant(broadcast_to(scalar_tensor(absent), {count}));
  const value& given = subject.input(index);
  if (!given.constant || !is_float32(given)) return std::nullopt;
  const auto size = static_cast<std::int64_t>(given.constant->size());
  if (size != 1 && (size != count || given.constant->extents().back() != count)) return std::nullopt;
  return subject.make.constant(broadcast_to(reshaped(*given.constant, {size}), {count}));
}

REQUANT_LAZY bool write_rms_norm(const node_export& subject) {
  const auto& make = subject.make;
  const auto op = subject.as<normalised_rows>();
  const shape& x = subject.extents(0);
  if (resolve_axis(op.axis, x.size()) + 1 != x.size() || subject.source.has_output(1)) return false;
  const std::optional<tensor_id> factors = channel_numbers(subject, 1, x.back(), 1);
  if (!factors) return false;
  const tensor_id rows =
      make.reshape(subject.in(0), {1, static_cast<std::int64_t>(element_count(x)) / x.back(), x.back()});
  const auto options = file_options{rms_norm_options::type}.set(rms_norm_options::epsilon, op.epsilon);
  const tensor_id y = make.reshape(make.emit(circle_builtin::rms_norm, {rows, *factors}, make.like(rows), options), x);
  subject.give(subject.source.has_input(2) ? make.binary(builtin::add, y, float_in(subject, 2)) : y);
  return true;
}

REQUANT_LAZY bool write_instance_norm(const node_export& subject) {
  const auto& make = subject.make;
  const auto op = subject.as<ops::group_normalization>();
  const shape& x = subject.extents(0);
  if (op.num_groups != x.back() || (x.size() != 3 && x.size() != 4)) return false;
  const std::optional<tensor_id> factors = channel_numbers(subject, 1, x.back(), 1);
  const std::optional<tensor_id> offsets = channel_numbers(subject, 2, x.back(), 0);
  if (!factors || !offsets) return false;
  const tensor_id image = make.reshape(subject.in(0), as_image(x));
  const auto options = file_options{instance_norm_options::type}.set(instance_norm_options::epsilon, op.epsilon);
  subject.give(make.emit(circle_builtin::instance_norm, {image, *factors, *offsets}, make.like(image), options));
  return true;
}

REQUANT_LAZY bool is_read(const graph& model, value_id id) {
  const auto reads = [&](const node& other) { return std::ranges::count(other.inputs, id) > 0; };
  return std::ranges::count(model.outputs, id) > 0 || std::ranges::any_of(model.nodes, reads);
}

/// The builtin goes forwards through one sequence, and gives only its last state.
REQUANT_LAZY bool write_gru(const node_export& layer) {
  const auto& make = layer.make;
  const auto op = layer.as<recurrent_attributes>();
  const shape& x = layer.extents(0);
  const bool gives_steps = layer.source.has_output(0) && is_read(layer.model, layer.output_id(0));
  if (gives_steps || !layer.source.has_output(1) || op.direction != "forward" || x[op.layout ? 0 : 1] != 1)
    return false;
  if (!layer.as<ops::gru>().linear_before_reset) return false;
  require_usual_cell(layer);

  const std::int64_t units = layer.extents(2).back();
  const tensor biases =
      layer.source.has_input(3) ? reshaped(layer.constant(3), {6 * units}) : tensor(dtype::float32, {6 * units});
  const tensor_id state = layer.source.has_input(5) ? make.reshape(float_in(layer, 5), {1, units})
                                                    : make.constant(tensor(dtype::float32, {1, units}));
  const std::vector operands{
      make.reshape(layer.in(0), {x[0] * x[1], 1, x[2]}),    make.reshape(float_in(layer, 1), {3 * units, x[2]}),
      make.constant(rows_of(biases, 0, 3 * units)),         make.reshape(float_in(layer, 2), {3 * units, units}),
      make.constant(rows_of(biases, 3 * units, 3 * units)), state};
  const auto options = file_options{gru_options::type}.set(gru_options::time_major, true);
  layer.give(make.emit(circle_builtin::gru, operands, make.like(state, {1, 1, units}), options), 1);
  return true;
}

/// Tells whether the runtime has a builtin of Circle's own for a node, and writes that if so.
REQUANT_LAZY bool write_own_builtin(const node_export& subject, circle_runtime runtime) {
  const auto has = [&](builtin code) { return types_taken(code, runtime) != 0 && is_float32(subject.input(0)); };
  if (subject.source.is<ops::rms_normalization>()) return has(circle_builtin::rms_norm) && write_rms_norm(subject);
  if (subject.source.is<ops::gru>()) return has(circle_builtin::gru) && write_gru(subject);
  return subject.source.is<ops::group_normalization>() && has(circle_builtin::instance_norm) &&
         write_instance_norm(subject);
}

}  // namespace requant::detail::tflite::writing::for_circle
