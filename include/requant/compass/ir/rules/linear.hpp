// Convolutions and matrix products.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <requant/compass/ir/operands.hpp>
#include <requant/compass/ir/weighted_layer.hpp>
#include <requant/compass/ir/window.hpp>
#include <requant/ops/movement/axis_order.hpp>

namespace requant::detail::compass {

REQUANT_LAZY value_id first_operand(layer_import& in) { return in.is_exact() ? in.codes(0) : in.bottom(0); }

// ---- Convolutions ----

/// In three dimensions, Compass has the depth as the kernel's last axis.
REQUANT_LAZY tensor convolution_weights(tensor stored, std::int64_t) {
  require(stored.rank() == 4 || stored.rank() == 5, "weights of shape ", stored.extents(),
          " are not those of a convolution");
  if (stored.rank() == 5) stored = transposed(stored, {0, 3, 1, 2, 4});
  return stored;
}

/// [O / groups, kernel..., C] -> [O, kernel..., C / groups]
REQUANT_LAZY tensor transposed_weights(tensor stored, std::int64_t groups) {
  tensor weights = convolution_weights(std::move(stored), groups);
  shape extents = weights.extents();
  require(groups > 0 && extents.back() % groups == 0, "'group' does not divide ", extents.back(), " channels");
  extents.back() /= groups;
  weights.reshape({static_cast<std::int64_t>(weights.size()) / groups / extents.back(), groups, extents.back()});
  extents.front() *= groups;
  return reshaped(transposed(weights, {1, 0, 2}), extents);
}

REQUANT_LAZY attribute_map window_and_group(const layer& source) {
  attribute_map attributes = layer_window::of(source).attributes();
  attributes["group"] = source.integer("group");
  return attributes;
}

REQUANT_LAZY void import_convolution(layer_import& in) {
  in.set_top(0, weighted(in, {ops::conv::name, window_and_group(in.layer), convolution_weights}, first_operand(in)));
}

REQUANT_LAZY void import_transposed(layer_import& in) {
  attribute_map attributes = window_and_group(in.layer);
  if (in.layer.bottom(0).rank() == 4) {
    attributes["output_padding"] =
        shape{in.layer.integer("output_padding_y", 0), in.layer.integer("output_padding_x", 0)};
  }
  in.set_top(0, weighted(in, {ops::conv_transpose::name, attributes, transposed_weights}, first_operand(in)));
}

/// A quantized model has the zero points with the tensors, and the input's in the biases too.
REQUANT_LAZY void import_integer_convolution(layer_import& in) {
  const layer& source = in.layer;
  require(fused_activation(source) == "NONE" && !source.has_numbers("scale"), "it takes no activation or multiplier");
  const std::int64_t x_zp = in.is_exact() ? source.bottom(0).zp : offset_of_zero_point(source, "x_zero_point");
  const std::int64_t w_zp =
      in.is_exact() ? source.integer("weights_zp", 0) : offset_of_zero_point(source, "w_zero_point");
  const auto less_zero = [&](value_id x, std::int64_t zp) {
    return in.cast(zp == 0 ? x : plus(in, in.cast(x, dtype::int64), zp), dtype::int32);
  };
  const value_id weights = less_zero(in.stored("weights"), w_zp);
  const value_id sums =
      in.main(ops::conv_integer::name, {less_zero(in.raw(0), x_zp), weights}, window_and_group(source));
  value_id biases = in.cast(in.stored("biases"), dtype::int32);
  if (in.is_exact()) {
    const value_id totals = in(ops::reduce_sum::name, {weights, in.integers({1, 2, 3})}, {{"keepdims", 0}});
    biases = in(ops::sub::name, {biases, in(ops::mul::name, {totals, in.cast(in.integer(x_zp), dtype::int32)})});
  }
  in.set_top(0, in(ops::add::name, {sums, biases}));
}

REQUANT_LAZY shape kernel_of(const node_export& out) {
  const shape& weights = out.constant(1).extents();
  return {weights.begin() + 1, weights.end() - 1};
}

REQUANT_LAZY tensor stored_layout(const tensor& weights) {
  return weights.rank() == 5 ? transposed(weights, {0, 2, 3, 1, 4}) : reshaped(weights, planar(weights.extents()));
}

REQUANT_LAZY void write_convolution(node_export& out) {
  const shape x = out.bottom(0).extents;
  const auto window = layer_window::of(out.source, x, kernel_of(out));
  const auto groups = out.as<convolution_attributes>().group;
  const bool is_depthwise = groups > 1 && groups == x.back() && window.rank() < 3;
  layer& added = add_sliding(out, is_depthwise ? "DepthwiseConv" : "Convolution", window);
  added.set("group", groups);
  if (is_depthwise) added.set("multiplier", out.top().extents.back() / groups);
  write_parameters(out, added, stored_layout<>);
}

REQUANT_LAZY void write_transposed(node_export& out) {
  const shape x = out.bottom(0).extents;
  const shape y = out.top().extents;
  auto window = layer_window::of(out.source, x, kernel_of(out));
  const std::string auto_pad = out.as<window_attributes>().auto_pad;
  const auto growth = out.as<transposed_attributes>();
  const bool pads_to_fit = auto_pad.starts_with("SAME") || !growth.output_shape.empty();
  const shape asked = window_attributes::checked("output_padding", growth.output_padding, window.rank(), 0);
  shape extra(std::max<std::size_t>(window.rank(), 2));
  for (std::size_t i = 0; i < window.rank(); ++i) {
    const std::int64_t full = (x[i + 1] - 1) * window.strides[i] + window.reach(i);
    if (pads_to_fit) window.share_padding(i, full + asked[i] - y[i + 1], auto_pad);
    const std::int64_t cropped = full - window.pads[i] - y[i + 1];
    window.pad_after(i) = std::max<std::int64_t>(cropped, 0);
    extra[extra.size() - window.rank() + i] = std::max<std::int64_t>(-cropped, 0);
    const std::int64_t most_extra = window.rank() == 3 ? 0 : std::max(window.strides[i], window.dilations[i]) - 1;
    require(-cropped <= most_extra, "Compass cannot pad its output by ", -cropped);
  }
  layer& added = add_sliding(out, "ConvTranspose", window);
  const auto groups = out.as<convolution_attributes>().group;
  added.set("group", groups);
  if (window.rank() < 3) set_along_axes(added, "output_padding", extra);
  write_parameters(out, added, [&](const tensor& weights) {
    shape extents = weights.extents();
    const auto rows = static_cast<std::int64_t>(weights.size()) / groups / extents.back();
    const tensor joined = transposed(reshaped(weights, {groups, rows, extents.back()}), {1, 0, 2});
    extents.front() /= groups;
    extents.back() *= groups;
    return stored_layout(reshaped(joined, extents));
  });
}

REQUANT_LAZY void write_integer_convolution(node_export& out) {
  const auto window = layer_window::of(out.source, out.bottom(0).extents, kernel_of(out));
  require(window.rank() < 3, "Compass has no integer convolution in three dimensions");
  layer& added = add_sliding(out, "ConvInteger", window);
  added.set("group", out.as<ops::conv_integer>().group);
  added.set("num_output", out.top().extents.back());
  added.set("x_zero_point", 0);
  added.set("w_zero_point", 0);
  added.set_constant("weights", stored_layout(out.constant(1)));
  added.set_constant("biases", tensor(dtype::int32, {out.top().extents.back()}));
}

// ---- A weight for each channel ----

/// A depthwise convolution of one tap, which rounds once where a product and a sum would round twice.
REQUANT_LAZY void import_batch_norm(layer_import& in) {
  const shape& extents = in.layer.bottom(0).extents;
  const auto axis = static_cast<std::int64_t>(resolve_axis(in.layer.integer("axis"), extents.size()));
  const shape order = order_moving(axis, -1, extents.size());
  const shape moved = permuted(extents, order);
  const bool is_image = extents.size() == 4 && std::ranges::is_sorted(order);
  const shape& listed = in.layer.constant("weights").extents();
  const bool has_row_for_each = with_rank(listed, 1).front() == moved.back();
  require(has_row_for_each || !in.is_exact() || in.layer.bottom(0).zp == 0, "weights of shape ", listed,
          " do not have a row for each of ", moved.back(), " channels");
  const auto one_tap = [](tensor stored, std::int64_t channels) {
    return reshaped(std::move(stored), {channels, 1, 1, 1});
  };
  const weighted_node target{ops::conv::name, {{"group", moved.back()}}, one_tap};
  if (is_image) return in.set_top(0, weighted(in, target, first_operand(in)));

  const std::int64_t images = moved.size() > 1 ? moved.front() : 1;
  value_id x = in.reshape(in_order(in, in.raw(0), order), {in.integers({images, 1, -1, moved.back()})});
  if (in.is_exact()) x = in.labelled(x, in.layer.bottom(0).quantized());
  const value_id y = in.reshape(in.plain(weighted(in, target, x)), {in.integers(moved)});
  in.set_top(0, in_order(in, y, inverse_permutation(order)));
}

REQUANT_LAZY void import_bias_add(layer_import& in) {
  const std::size_t rank = in.layer.bottom(0).rank();
  shape extents(rank - resolve_axis(in.layer.integer("axis", -1), rank), 1);
  extents.front() = -1;
  const value_id biases = in.reshape(in.cast(in.stored("biases"), dtype::float32), {in.integers(extents)});
  in.set_top(0, activated(in, ops::add::name, {in.cast(in.bottom(0), dtype::float32), biases}, {}));
}

// ---- Matrix products ----

REQUANT_LAZY void import_fully_connected(layer_import& in) {
  const auto as_stored = [](tensor stored, std::int64_t) {
    require(stored.rank() == 2, "weights of shape ", stored.extents(), " are not a matrix");
    return stored;
  };
  in.set_top(0, weighted(in, {ops::linear::name, {}, as_stored}, first_operand(in)));
}

REQUANT_LAZY void write_fully_connected(node_export& out) {
  write_parameters(out, out.add("FullyConnected"), [](const tensor& weights) { return weights; });
}

/// `a` with its last two axes swapped, if the layer asks for it.
REQUANT_LAZY value_id left_matrix(const layer_import& in, value_id a) {
  if (!in.layer.flag("trans_a")) return a;
  require(in.layer.bottom(0).rank() >= 2, "'trans_a' needs a matrix");
  return in.transpose(a, order_moving(-1, -2, in.layer.bottom(0).rank()));
}

REQUANT_LAZY value_id matrix_product(const layer_import& in, value_id a, value_id b, float factor = 1) {
  return in.main(ops::matmul::name, {left_matrix(in, a), b},
                 {{"transpose_b", std::int64_t{in.layer.flag("trans_b")}}, {"alpha", factor}});
}

REQUANT_LAZY void import_matmul(layer_import& in) {
  const dtype type = in.layer.top().is_float() ? dtype::float32 : dtype::int64;
  in.set_top(
      0, matrix_product(in, in.cast(in.raw(0), type), in.cast(in.raw(1), type), in.layer.real("fused_multiplier", 1)));
}

REQUANT_LAZY void exact_matmul(layer_import& in) {
  const layer& source = in.layer;
  require(!source.has_constant("scale1"), "float scales are not supported");
  std::vector scales{source.has_numbers("scale") ? stored_multiplier(source) : multiplier{1, 0}};
  const int bits = std::max(source.bottom(0).format.bits, source.bottom(1).format.bits);
  const bool shifts_early = source.has("remain_shift") && bits > 8;
  if (has_plain_stage(source) && bits <= 16 && !shifts_early) {
    value_id a = in.codes(0);
    if (source.flag("trans_a")) a = in.labelled(left_matrix(in, a), source.bottom(0).quantized());
    const attribute_map attributes{{"transpose_b", std::int64_t{source.flag("trans_b")}}};
    return in.set_top(0, with_plain_stage(in, ops::matmul::name, {a, in.codes(1)}, attributes, scales));
  }
  value_id sums = matrix_product(in, centred(in, 0), centred(in, 1));
  if (shifts_early) sums = shifted_early(in, sums, take_early_shift(source, scales));
  in.set_top(0, with_any_stage(in, sums, scales));
}

REQUANT_LAZY void import_integer_matmul(layer_import& in) {
  const value_id a = plus(in, wide(in, 0), offset_of_zero_point(in.layer, "a_zero_point"));
  const value_id b = plus(in, wide(in, 1), offset_of_zero_point(in.layer, "b_zero_point"));
  in.set_top(0, in.main(ops::matmul::name, {a, b}));
}

REQUANT_LAZY void import_gemm(layer_import& in) {
  const auto real = [&](std::size_t index) { return in.cast(in.raw(index), dtype::float32); };
  const value_id product = matrix_product(in, real(0), real(1), in.layer.real("alpha"));
  if (in.bottoms().size() < 3) return in.set_top(0, product);
  const float beta = in.layer.real("beta");
  in.set_top(0, in(ops::add::name, {product, beta == 1 ? real(2) : in(ops::mul::name, {real(2), in.real(beta)})}));
}

REQUANT_LAZY multiplier matmul_multiplier(const node_export& out) {
  if (const auto stated = multipliers_stated_by(out.source, 1); !stated.empty()) return stated.front();
  if (!out.output().quantized) return {1, 0};
  const quantization& a = quantization_of(out.input(0));
  const quantization& b = quantization_of(out.input(1));
  const float y_scale = out.output().quantized->per_tensor().scale;
  const arithmetic_rules rules = rules_of(arithmetic_kind::compass, std::max(a.codes.bits(), b.codes.bits()));
  const float alpha = out.as<ops::matmul>().alpha;
  return alpha == 1 ? rules.from_scales(a.per_tensor().scale, b.per_tensor().scale, y_scale)
                    : rules.from_ratio(double{a.per_tensor().scale} * b.per_tensor().scale * alpha / y_scale);
}

REQUANT_LAZY void write_matmul(node_export& out) {
  const auto op = out.as<ops::matmul>();
  layer& added = out.add("MatMul", {out.bottom(0), out.bottom(1)}, {out.top()});
  added.set("trans_a", false);
  added.set("trans_b", op.transpose_b && out.bottom(1).rank() > 1);
  added.folded_factor = op.alpha;
  if (out.is_exact()) return set_multiplier(added, matmul_multiplier(out));
  if (op.alpha != 1) added.set("fused_multiplier", op.alpha);
}

}  // namespace requant::detail::compass
