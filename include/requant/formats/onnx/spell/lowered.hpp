// Spelling out the operators that lowering brings in.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/formats/common/splice.hpp>
#include <requant/formats/onnx/spell/node_spelling.hpp>
#include <requant/ops/qdq/codes.hpp>
#include <requant/ops/transposed_window.hpp>

namespace requant::detail::onnx {

REQUANT_LAZY bool spell_swap_axes(const node_spelling& out) {
  out.become(ops::transpose::name, out.source.inputs,
             {{"perm", out.as<ops::swap_axes>().order(out.extents(0).size())}});
  return true;
}

REQUANT_LAZY bool spell_vector_norm(const node_spelling& out) {
  out.become(ops::reduce_l2::name, out.source.inputs, {{"keepdims", 0}});
  return true;
}

REQUANT_LAZY bool spell_flipped_conv_transpose(const node_spelling& out) {
  std::vector<value_id> operands = out.source.inputs;
  operands[1] = out.part.add_constant(out.input(1).name, flipped_kernel(out.constant(1)), out.input(1).quantized);
  out.become(ops::conv_transpose::name, operands, out.source.attributes);
  return true;
}

// ---- Patches ----

/// The convolution whose windows an Im2Row or a TransposedIm2Row lays out as rows.
struct patch_convolution {
  std::string_view op;
  attribute_map attributes;
  shape kernel;

  REQUANT_LAZY static patch_convolution of(const node& patches) {
    attribute_map geometry = patches.attributes;
    geometry.erase("kernel_shape");
    return {patches.is<ops::im2row>() ? ops::conv::name : ops::flipped_conv_transpose::name, std::move(geometry),
            patches.as<patch_attributes>().kernel_shape};
  }

  REQUANT_LAZY std::int64_t taps() const { return static_cast<std::int64_t>(element_count(kernel)); }

  REQUANT_LAZY shape filter(std::int64_t outputs, std::int64_t depth) const {
    shape extents = kernel;
    extents.insert(extents.begin(), outputs);
    extents.push_back(depth);
    return extents;
  }
};

/// A Linear over patches is the convolution that it came from.
REQUANT_LAZY bool spell_linear_of_patches(const node_spelling& out, const node& patches) {
  const value& weights = out.input(1);
  if (!weights.constant || (weights.quantized && weights.quantized->block_size > 0)) return false;
  patch_convolution layer = patch_convolution::of(patches);
  const shape& rows = weights.constant->extents();
  std::vector<value_id> operands = out.source.inputs;
  operands[0] = patches.inputs[0];
  operands[1] = out.part.add_constant(
      weights.name, reshaped(*weights.constant, layer.filter(rows[0], rows[1] / layer.taps())), weights.quantized);
  layer.attributes.insert(out.source.attributes.begin(), out.source.attributes.end());
  out.become(layer.op, operands, layer.attributes);
  return true;
}

/// Patches by themselves come from a depthwise convolution that copies each tap to a channel of its own.
REQUANT_LAZY bool spell_patches(const node_spelling& out) {
  patch_convolution layer = patch_convolution::of(out.source);
  const std::int64_t channels = out.extents(0).back();
  const std::int64_t taps = layer.taps();
  require(channels != dynamic_extent, "the number of its channels is not fixed");
  require_memory(static_cast<std::uint64_t>(channels * taps), static_cast<std::size_t>(taps) * sizeof(float),
                 "its weights");
  tensor picks(dtype::float32, layer.filter(channels * taps, 1));
  shape by_tap;
  for (std::int64_t row = 0; row < channels * taps; ++row) {
    picks.values<float>()[static_cast<std::size_t>(row * taps + row % taps)] = 1;
    by_tap.push_back(row % channels * taps + row / channels);
  }
  layer.attributes["group"] = channels;
  const value_id by_channel =
      out.make(layer.op, {out.reals(out.input_id(0)), out.make.constant(std::move(picks))}, layer.attributes);
  out.give(
      out.codes(out.make(ops::gather::name, {by_channel, out.make.integers(by_tap)}, {{"axis", -1}}), out.output()));
  return true;
}

// ---- Tables ----

/// The output's codes from `entries`, which has one for each code of `x` from `lowest` up.
REQUANT_LAZY void give_entries(const node_spelling& out, value_id x, const tensor& entries, std::int64_t lowest) {
  const value_id index = out.make(ops::sub::name, {out.stored(x, dtype::int64), out.make.integer(lowest)});
  const value_id table = out.part.add_constant(out.source.name + "/entries", converted(entries, out.output().type),
                                               out.output().quantized);
  out.become(ops::gather::name, {table, index});
}

/// One that records its function is written as that.
REQUANT_LAZY bool spell_table(const node_spelling& out) {
  const auto op = out.as<ops::table>();
  if (!out.source.bodies.empty() || !op.entries || op.form) return false;
  give_entries(out, out.input_id(0), *op.entries, quantization_of(out.input(0)).codes.min);
  return true;
}

REQUANT_LAZY bool spell_ethosu_identity(const node_spelling& out) {
  const auto op = out.as<ops::ethosu_identity>();
  value rescaled = op.table ? out.input(0) : out.output();
  const affine own = quantization_of(out.output()).per_tensor();
  rescaled.quantized = {
      {{op.scale.value_or(own.scale), static_cast<std::int32_t>(op.zero_point.value_or(own.zero_point))}},
      op.table ? codes_in(rescaled.type) : quantization_of(rescaled).codes};
  value_id x = out.input_id(0);
  if (rescaled.quantized != out.input(0).quantized) x = out.labelled(out.make(ops::requantize::name, {x}), rescaled);
  op.table ? give_entries(out, x, *op.table, codes_in(rescaled.type).min) : out.give(x);
  return true;
}

REQUANT_LAZY bool spell_ethosu_upscale_pool(const node_spelling& out) {
  const auto op = out.as<ops::ethosu_upscale_pool>();
  const value_id factors = out.make.constant(vector_tensor(std::vector<float>{1, 2, 2, 1}));
  const value_id larger = out.move(ops::resize::name, {out.input_id(0), no_value, factors});
  out.become(ops::average_pool::name, {larger}, {{"kernel_shape", op.kernel_shape}, {"pads", op.pads}});
  return true;
}

REQUANT_LAZY bool spell_compass_layer(const node_spelling& out) {
  require(out.source.bodies.size() == 1, "expected one body");
  const std::vector<value_id> results = splice(out.part, out.source.bodies[0], out.source.inputs);
  for (std::size_t index = 0; index < results.size(); ++index) {
    out.give(results[index], index);
  }
  return true;
}

REQUANT_LAZY rule_table<node_speller> lowered_spellers() {
  static constexpr format_rule<node_speller> rules[] = {
      {ops::compass_layer::name, spell_compass_layer},
      {ops::ethosu_identity::name, spell_ethosu_identity},
      {ops::ethosu_upscale_pool::name, spell_ethosu_upscale_pool},
      {ops::flipped_conv_transpose::name, spell_flipped_conv_transpose},
      {each_of<ops::im2row, ops::transposed_im2row>, spell_patches},
      {ops::swap_axes::name, spell_swap_axes},
      {ops::table::name, spell_table},
      {ops::vector_norm::name, spell_vector_norm},
  };
  return rules;
}

}  // namespace requant::detail::onnx
