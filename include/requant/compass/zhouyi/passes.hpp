// The graph passes of Arm China's Compass Optimizer that neither `optimize` nor the quantizer does already.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <requant/formats/common/rows.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/passes/tables.hpp>
#include <requant/targets/common/editing.hpp>
#include <requant/targets/common/plain_resize.hpp>
#include <requant/targets/common/recode.hpp>
#include <requant/targets/common/windows.hpp>

namespace requant::detail::zhouyi {

// ---- Before quantizing ----

/// The number that every element of a float constant holds, if broadcasting it leaves the shape of `other` as it is.
REQUANT_LAZY std::optional<float> uniform_number(const graph_editor& edit, value_id id, value_id other) {
  if (edit.constant(id) == nullptr || edit.constant(id)->size() == 0 || !edit.is_float(id)) return std::nullopt;
  const shape x = extents_of(edit[other]);
  const shape own = with_rank(edit.constant(id)->extents(), x.size());
  if (!std::ranges::equal(own, x, [](std::int64_t a, std::int64_t b) { return a == 1 || a == b; })) return std::nullopt;
  const std::vector<float> numbers = to_vector<float>(*edit.constant(id));
  return std::ranges::count(numbers, numbers[0]) == std::ssize(numbers) ? std::optional(numbers[0]) : std::nullopt;
}

/// A uniform exponent becomes one number, so that the power can become a Table.
REQUANT_LAZY bool shrink_exponent(node& root, graph_editor& edit) {
  if (!root.is<ops::pow>() || !has_form(root, 2)) return false;
  const value& exponent = edit[root.inputs[1]];
  const std::optional<float> number = uniform_number(edit, root.inputs[1], root.inputs[0]);
  if (!number || exponent.constant->size() == 1) return false;
  edit.set_input(root, 1, edit.add_constant(exponent.name, converted(scalar_tensor(*number), exponent.type)));
  return true;
}

/// A float times a uniform constant.
struct scaled_value {
  value_id x = no_value;
  float factor = 1;

  REQUANT_LAZY static std::optional<scaled_value> of(const node* subject, const graph_editor& edit) {
    if (subject == nullptr || !subject->is<ops::div, ops::mul>() || is_clamped(*subject)) return std::nullopt;
    const std::size_t side = subject->is<ops::mul>() && edit.constant(subject->inputs[0]) != nullptr ? 0 : 1;
    const value_id other = subject->inputs[1 - side];
    const std::optional<float> number = uniform_number(edit, subject->inputs[side], other);
    if (!number || !std::isnormal(*number)) return std::nullopt;
    return scaled_value{other, subject->is<ops::div>() ? 1 / *number : *number};
  }
};

/// A uniform factor before or after a MatMul joins its alpha.
REQUANT_LAZY bool merge_matmul_factor(node& root, graph_editor& edit) {
  const auto multiply = [](node& product, float factor) {
    product.attributes["alpha"] = product.as<ops::matmul>().alpha * factor;
  };
  if (const auto scaled = scaled_value::of(&root, edit)) {
    node* product = edit.producer<ops::matmul>(scaled->x);
    if (product == nullptr || edit.sole_user(scaled->x) == nullptr) return false;
    multiply(*product, scaled->factor);
    edit.absorb(*product, root);
    return true;
  }
  for (std::size_t i = 0; root.is<ops::matmul>() && i < root.inputs.size(); ++i) {
    if (const auto scaled = scaled_value::of(edit.producer(root.inputs[i]), edit)) {
      multiply(root, scaled->factor);
      edit.set_input(root, i, scaled->x);
      return true;
    }
  }
  return false;
}

/// A float Linear whose channels are split, as those of a query, a key and a value are, becomes one for each part. Each
/// then gets a scale of its own.
REQUANT_LAZY bool split_linear(node& root, graph_editor& edit) {
  const node* layer = root.is<ops::split>() ? edit.producer<ops::linear>(root.inputs[0]) : nullptr;
  if (layer == nullptr || edit.sole_user(root.inputs[0]) == nullptr || !edit.is_float(root.inputs[0])) return false;
  if (!has_plain_weights(*layer, edit) || (layer->has_input(2) && edit.constant(layer->inputs[2]) == nullptr))
    return false;
  const auto is_known = [&](value_id id) {
    return id != no_value && !extents_of(edit[id]).empty() && edit[id].extents->back() > 0;
  };
  if (!std::ranges::all_of(root.outputs, is_known) || edit[layer->inputs[1]].quantized) return false;
  const std::size_t rank = *edit.rank(root.outputs[0]);
  if (resolve_axis(root.as<ops::split>().axis, rank) != rank - 1) return false;

  std::int64_t first = 0;
  for (const value_id part : root.outputs) {
    const std::int64_t count = edit[part].extents->back();
    node copy = *layer;
    copy.name = text(layer->name, "/from", first);
    copy.outputs = {part};
    for (value_id& id : std::span(copy.inputs).subspan(1)) {
      if (id != no_value) id = edit.add_constant(edit[id].name, rows_of(*edit.constant(id), first, count));
    }
    edit.add_node(std::move(copy));
    first += count;
  }
  edit.erase(root);
  return true;
}

// ---- After quantizing ----

/// A Table f that dips below zero, as GELU, Swish, hard-swish and Mish do, becomes x * gate(x), if gate = f(x) / x
/// stays from 0 to 1.
REQUANT_LAZY bool decompose_activation(node& root, graph_editor& edit) {
  const value& x = edit[root.inputs[0]];
  if (!root.is<ops::table>() || root.bodies.size() != 1 || !x.quantized) return false;
  const auto function = function_of_body(root.bodies[0], edit.operators());
  const code_range codes = size_of(x.type) == 1 ? quint<8>::codes : quint<16>::codes;
  const quantization gate{{affine{1 / static_cast<float>(codes.max)}}, codes};
  std::vector<float> entries = to_vector<float>(dequantize_tensor(all_codes(x.quantized->codes), *x.quantized));
  const double at_lowest = function(entries.front());
  bool dips = false;
  for (float& entry : entries) {
    const double real = entry == 0 ? 1e-6 : entry;
    dips |= function(real) < at_lowest;
    entry = static_cast<float>(function(real) / real);
    if (!(entry > -1e-4F && entry < 1.0001F)) return false;
  }
  if (!dips) return false;
  const value_id factor = edit.add_node(ops::table::name, {root.inputs[0]},
                                        {{"entries", share(quantize_tensor(vector_tensor(entries), gate))}},
                                        {.name = root.name + "/gate", .extents = x.extents, .quantized = gate});
  edit.replace(root, ops::mul::name, {root.inputs[0], factor});
  return true;
}

/// A bilinear resize by 2 to 5 with half-pixel centres becomes a depthwise ConvTranspose of the image with its edges
/// repeated. The weights are a triangle's, and are whole multiples of 1 / (2 factor)^2.
REQUANT_LAZY bool resize_to_convolution(node& root, const plain_resize& resize, graph_editor& edit) {
  if (resize.mode != "linear" || !resize.coordinates.ends_with("half_pixel") || resize.x.size() != 4) return false;
  constexpr std::int64_t largest_factor = 5;  // whose weights still fit int8
  std::int64_t factor = 2;
  while (factor <= largest_factor && !resize.grows(factor)) {
    ++factor;
  }
  const std::int64_t channels = resize.x[3];
  if (factor > largest_factor || channels < 1) return false;

  const std::int64_t taps = 2 * factor - factor % 2;
  const auto height_at = [&](std::int64_t tap) { return 2 * factor - std::abs(2 * tap + 1 - taps); };
  std::vector<std::int8_t> weights;
  for (std::int64_t i = 0; i < channels * taps * taps; ++i) {
    weights.push_back(static_cast<std::int8_t>(height_at(i / taps % taps) * height_at(i % taps)));
  }
  const quantization unit{{affine{1 / static_cast<float>(4 * factor * factor)}}, qint<8>::codes};
  const value_id kernel = edit.add_constant(root.name + ":weights", tensor({channels, taps, taps, 1}, weights), unit);
  const value_id padded =
      add_mover(edit, ops::pad::name, {root.inputs[0], add_integers(edit, root, {0, 1, 1, 0, 0, 1, 1, 0})},
                {{"mode", "edge"}}, ":padded");
  edit.replace(root, ops::conv_transpose::name, {padded, kernel},
               {{"group", channels}, {"strides", shape(2, factor)}, {"pads", shape(4, factor + factor / 2)}});
  return true;
}

/// Compass cannot count padding that holds a zero point in a pool whose last window overhangs.
REQUANT_LAZY bool split_pool_padding(node& root, graph_editor& edit) {
  const std::optional<quantization>& x = edit[root.inputs[0]].quantized;
  return root.is<ops::average_pool>() && rounds_outputs_up(root) && x && x->per_tensor().zero_point != 0 &&
         split_padding(root, edit);
}

/// Conversions of one value to the same type and codes are done once.
REQUANT_LAZY bool share_conversion(node& root, graph_editor& edit) {
  if (!root.is<ops::cast, ops::dequantize, ops::quantize, ops::requantize>() || edit.is_output(root.outputs[0]))
    return false;
  for (const node* other : edit.users(root.inputs[0])) {
    if (other == &root || other->op != root.op || other->attributes != root.attributes) continue;
    if (edit[other->outputs[0]].quantized == edit[root.outputs[0]].quantized)
      return edit.bypass(root, other->outputs[0]);
  }
  return false;
}

/// Compass's 16-bit tensors have no zero point.
REQUANT_LAZY quantization centred_if_wide(const node&, value_id id, const rewriter& edit) {
  const quantization& given = *edit[id].quantized;
  return given.codes.bits() > 8 && given.maps.front().zero_point != 0 ? as_centred_words(given) : given;
}

}  // namespace requant::detail::zhouyi
