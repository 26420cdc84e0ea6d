// The rewrites to the operators of the NPU itself.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include <requant/formats/tflite/export/functions.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/pooling/resize_sampling.hpp>
#include <requant/passes/tables.hpp>
#include <requant/targets/common/editing.hpp>
#include <requant/targets/common/host.hpp>
#include <requant/targets/common/plain_resize.hpp>
#include <requant/targets/common/recode.hpp>

namespace requant::detail::ethos_u {

// ---- The identity operator ----

/// The table does the rescale, so the identity's own goes from the scale of `x` to that same scale.
REQUANT_LAZY void become_lookup(node& subject, graph_editor& edit, value_id x, tensor entries) {
  const affine map = edit[x].quantized->per_tensor();
  edit.replace(
      subject, ops::ethosu_identity::name, {x},
      {{"table", share(std::move(entries))}, {"scale", map.scale}, {"zero_point", std::int64_t{map.zero_point}}});
}

/// The 256 codes of the type that holds `x`, from the lowest up.
REQUANT_LAZY std::vector<std::int64_t> table_indices(const value& x) {
  return to_vector<std::int64_t>(all_codes(code_range::of_width(8, x.quantized->codes.is_signed())));
}

/// A Table of codes keeps its entries. The NPU has an operator for a leaky ReLU, which would lose its slope here.
REQUANT_LAZY bool table_to_identity(node& root, graph_editor& edit) {
  const value& x = edit[root.inputs[0]];
  const value& y = edit[root.outputs[0]];
  if (!root.is<ops::table>() || !has_byte_codes(x) || !has_byte_codes(y)) return false;
  if (tflite::writing::leaky_slope(root)) return false;
  std::vector<std::int64_t> codes = table_indices(x);
  for (std::int64_t& code : codes) {
    code = x.quantized->codes.clamp(code);
  }
  become_lookup(root, edit, root.inputs[0],
                results_for(root, x, y, converted(vector_tensor(codes), x.type), edit.operators()));
  return true;
}

/// Quantize(f(Dequantize(x))), where f is a Table of floats. The entry for the code q is
/// clamp(round(zero_y + f(scale_x (q - zero_x)) / scale_y)), with ties away from zero.
REQUANT_LAZY bool float_table_to_identity(node& root, graph_editor& edit) {
  const node* function = root.is<ops::quantize>() ? edit.producer<ops::table>(root.inputs[0]) : nullptr;
  const node* source = function != nullptr ? edit.producer<ops::dequantize>(function->inputs[0]) : nullptr;
  if (source == nullptr || !has_byte_codes(edit[source->inputs[0]]) || !has_byte_codes(edit[root.outputs[0]]))
    return false;
  const value& x = edit[source->inputs[0]];
  const quantization& y = *edit[root.outputs[0]].quantized;
  const auto apply = function_of_body(function->bodies.at(0), edit.operators());
  std::vector<std::int64_t> entries = table_indices(x);
  for (std::int64_t& entry : entries) {
    const double real = apply(x.quantized->per_tensor().dequantize(entry));
    const double steps = y.per_tensor().zero_point + (std::isnan(real) ? 0 : real / y.per_tensor().scale);
    entry = std::llround(std::clamp(steps, static_cast<double>(y.codes.min), static_cast<double>(y.codes.max)));
  }
  become_lookup(root, edit, source->inputs[0], converted(vector_tensor(entries), y.storage()));
  return true;
}

/// The same for any chain of pointwise operators.
REQUANT_LAZY bool functions_to_identities(graph& model, const registry& operators) {
  graph fused = model;
  fuse_tables(fused, operators);
  if (!sweep_nodes(fused, operators, [](node& root, auto& edit) { return float_table_to_identity(root, edit); }))
    return false;
  model = std::move(fused);
  return true;
}

REQUANT_LAZY bool requantize_to_identity(node& root, graph_editor& edit) {
  if (!root.is<ops::requantize>() || !has_byte_codes(edit[root.inputs[0]]) || !has_byte_codes(edit[root.outputs[0]]))
    return false;
  root.op = ops::ethosu_identity::name;
  return true;
}

/// The device does not move data by itself: it reads through a Reshape or a Slice while it computes something.
REQUANT_LAZY bool add_identity_after_move(node& root, graph_editor& edit) {
  const value_id y = root.outputs[0];
  if (!root.is<ops::reshape, ops::slice>() || !has_byte_codes(edit[y]) || stays_with_host(root, edit)) return false;
  const auto is_identity = [](const node* user) { return user->is<ops::ethosu_identity>(); };
  if (!edit.is_output(y) && std::ranges::all_of(edit.users(y), is_identity)) return false;
  follow_with(edit, root, ops::ethosu_identity::name);
  return true;
}

// ---- Resize ----

REQUANT_LAZY bool idle_resize_to_identity(node& root, graph_editor& edit) {
  const std::optional<plain_resize> resize = plain_resize::of(root, edit);
  if (!resize || !resize->keeps_size()) return false;
  edit.replace(root, ops::ethosu_identity::name, {root.inputs[0]});
  return true;
}

/// Whether output i of a nearest resize from `extent` to twice that is input i / 2. Some roundings are one off.
REQUANT_LAZY bool repeats_each_pixel(const node& subject, const plain_resize& resize, std::int64_t extent) {
  if (extent == dynamic_extent) extent = 4;  // all extents above 1 fare alike
  const auto position_in = [](const auto& names, const std::string& name) {
    return static_cast<std::uint8_t>(std::ranges::find(names, name) - names.begin());
  };
  const auto rule = subject.as<ops::resize>().nearest_mode;
  const shape sources = resized_axis{.input = extent, .output = 2 * extent, .stretched = 2}.nearest_sources(
      coordinate_mode{position_in(coordinate_mode_names, resize.coordinates)},
      nearest_rule{position_in(nearest_rule_names, rule)});
  return std::ranges::equal(sources, std::views::iota(std::int64_t{0}, 2 * extent),
                            [](std::int64_t source, std::int64_t index) { return source == index / 2; });
}

REQUANT_LAZY bool nearest_resize_to_pool(node& root, graph_editor& edit) {
  const std::optional<plain_resize> resize = plain_resize::of(root, edit);
  if (!resize || resize->mode != "nearest" || !resize->grows(2)) return false;
  if (!repeats_each_pixel(root, *resize, resize->x[1]) || !repeats_each_pixel(root, *resize, resize->x[2]))
    return false;
  edit.replace(root, ops::ethosu_upscale_pool::name, {root.inputs[0]},
               {{"kernel_shape", shape{1, 1}}, {"rounding", "TFL"}});
  return true;
}

/// Of the upscaled pixels i and i + 1, both are input i / 2 if i is even, and otherwise they are its two neighbours.
REQUANT_LAZY bool bilinear_resize_to_pool(node& root, graph_editor& edit) {
  const std::optional<plain_resize> resize = plain_resize::of(root, edit);
  if (!resize || resize->mode != "linear") return false;
  const bool is_asymmetric = resize->coordinates == "asymmetric" && resize->grows(2);
  if (!is_asymmetric && !(resize->coordinates == "align_corners" && resize->grows(2, 1))) return false;
  const std::int64_t last = is_asymmetric ? 1 : 0;
  edit.replace(root, ops::ethosu_upscale_pool::name, {root.inputs[0]},
               {{"kernel_shape", shape{2, 2}}, {"pads", shape{0, 0, last, last}}, {"rounding", "NATURAL"}});
  return true;
}

// ---- Layers ----

/// Linear becomes a 1 x 1 convolution. Unless its input is an image, the rows become one line of pixels, which
/// takes the NPU fewer cycles than a column.
REQUANT_LAZY bool linear_to_conv(node& root, graph_editor& edit) {
  const value& y = edit[root.outputs[0]];
  const bool is_image = edit.rank(root.inputs[0]) == 4;
  if (!root.is<ops::fully_connected, ops::linear>() || !y.quantized || !has_plain_weights(root, edit)) return false;
  if (!is_image && !can_be_view(y)) return false;
  const tensor& weights = *edit.constant(root.inputs[1]);
  const std::int64_t depth = weights.extents().back();
  set_weights(root, edit, reshaped(weights, {weights.extents().front(), 1, 1, depth}));
  root.op = ops::conv::name;
  if (is_image) return true;
  const value_id line = add_integers(edit, root, {1, 1, dynamic_extent, depth});
  edit.set_input(root, 0, add_mover(edit, ops::reshape::name, {root.inputs[0], line}, {}, ":pixels"));
  follow_with(edit, root, ops::reshape::name, {add_integers(edit, root, *y.extents)});
  return true;
}

}  // namespace requant::detail::ethos_u
