// The rewrites that bring tables and Softmax into the forms that TABLE reads.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/formats/tflite/import/code_functions.hpp>
#include <requant/formats/tosa/elementwise.hpp>
#include <requant/quant/table_fill.hpp>
#include <requant/targets/tosa/codes.hpp>

namespace requant::detail::tosa {

/// The 513 entries between which TABLE interpolates, and the most codes by which they miss their function.
struct short_table {
  tensor entries{dtype::int16, {513}};
  double error = 0;

  template <real_function Function>
  short_table(const Function& function, const encoding& in, const encoding& out) {
    const auto filled = fill_interpolated_table(function, in, out, entries.values<std::int16_t>());
    error = worst_error(filled, function, in, out);
  }

  REQUANT_LAZY attribute_map attributes() const {
    return {{"entries", share(entries)}, {"form", static_cast<std::int64_t>(table_form::centred)}};
  }
};

/// A Table of words gets the 513 entries of TABLE, if they are off by at most a code and a part in 2,048 of the codes.
/// Any other gets an entry for each code.
REQUANT_LAZY bool fit_table(node& root, graph_editor& edit) {
  const value& x = edit[root.inputs[0]];
  const value& y = edit[root.outputs[0]];
  if (!root.is<ops::table>() || !x.quantized || !y.quantized) return false;
  const auto op = root.as<ops::table>();
  const encoding in{x.quantized->per_tensor(), x.quantized->codes};
  const encoding out{y.quantized->per_tensor(), y.quantized->codes};
  const bool takes_words = in.codes.bits() == 16;
  if (!takes_words && !op.form) return false;
  const bool is_centred = op.form == static_cast<std::int64_t>(table_form::centred);
  if (takes_words && is_centred && suits_table(to_vector<std::int64_t>(*op.entries))) return false;

  const tensor results = results_for(root, x, y, all_codes(in.codes), edit.operators());
  if (takes_words) {
    const auto function = [&, codes = to_vector<std::int64_t>(results)](double real) {
      return out.map.dequantize(codes[in.map.quantize(real, in.codes) - in.codes.min]);
    };
    const short_table shortened(function, in, out);
    const double tolerance = 1 + static_cast<double>(out.codes.max - out.codes.min) / 2048;
    if (shortened.error <= tolerance && suits_table(to_vector<std::int64_t>(shortened.entries))) {
      root.attributes = shortened.attributes();
      return true;
    }
  }
  if (op.form) root.attributes = {{"entries", share(results)}};
  return op.form.has_value();
}

/// How far below a row's largest score the exponential of words ends.
inline constexpr double exponential_reach = 10;

/// A hidden score becomes one whose exponential is zero. Words have room for that below the lowest of the scores.
REQUANT_LAZY bool mask_to_where(node& root, graph_editor& edit) {
  if (!root.is<ops::softmax>() || !root.has_input(1) || !edit[root.inputs[0]].quantized) return false;
  const quantization words = words_within(real_reach(edit[root.inputs[0]]) + exponential_reach);
  const value_id scores = requantized(edit, root.inputs[0], words);
  const value_id lowest = edit.add_constant(root.name + ":hidden", scalar_tensor(std::int16_t{INT16_MIN}), words);
  edit.set_inputs(
      root, {edit.add_node(ops::where::name, {root.inputs[1], scores, lowest}, {}, edit.like(scores, ":masked"))});
  return true;
}

/// TensorFlow Lite's table for words, but its exponential ends at zero, and its multiplier rounds once.
REQUANT_LAZY std::vector<std::int32_t> word_exponentials(double step) {
  std::vector<std::int32_t> table = tflite::reading::softmax_table(16, step);
  table.front() = 0;
  std::int32_t& shift = table.back();
  table.end()[-2] >>= std::clamp<std::int32_t>(shift - 31, 0, 31);
  shift = std::min<std::int32_t>(shift, 31);
  return table;
}

/// The exponentials of bytes keep their two top bytes, each of which takes a TABLE.
REQUANT_LAZY std::vector<std::int32_t> byte_exponentials(double step) {
  std::vector<std::int32_t> table;
  for (int distance = 0; distance <= UINT8_MAX; ++distance) {
    table.push_back(static_cast<std::int32_t>(round_half_even(INT16_MAX * std::exp(-step * distance)) << 16));
  }
  return table;
}

/// A Softmax gets a table, and gives words. A Requantize brings those to the range that was calibrated.
REQUANT_LAZY bool state_exponentials(node& root, graph_editor& edit) {
  const value& x = edit[root.inputs[0]];
  if (!root.is<ops::softmax>() || root.has_input(1) || root.as<ops::softmax>().table || !x.quantized) return false;
  const double step = x.quantized->per_tensor().scale;
  const bool takes_bytes = size_of(x.type) == 1;
  root.attributes["table"] = share(vector_tensor(takes_bytes ? byte_exponentials(step) : word_exponentials(step)));
  litert::give_codes(root, edit, {{takes_bytes ? affine{0x1p-16F, INT16_MIN} : affine{0x1p-15F}}, qint<16>::codes});
  return true;
}

/// A Table of the words `x`, with an entry for each. `op` is the operator that computes `function`.
template <real_function Function>
value_id add_table(graph_editor& edit, const node& root, std::string_view op, const Function& function, value_id x,
                   double reach) {
  const value_id y = add_words(edit, root, ops::table::name, {x}, reach);
  tensor entries(dtype::int16, {std::int64_t{1} << 16});
  fill_direct_table(function, encoding_of(edit[x]), encoding_of(edit[y]), entries.values<std::int16_t>());
  node& table = *edit.producer(y);
  table.attributes["entries"] = share(std::move(entries));
  graph& body = table.bodies.emplace_back();
  const value_id argument = body.add_input(text(root.name, ":", op, ":x"), dtype::float32, {});
  body.outputs = {body.add_node(text(root.name, ":", op, ":y"), op, {argument})};
  return y;
}

/// x - max - ln(the sum of e^(x - max)), in words.
REQUANT_LAZY bool spell_out_log_softmax(node& root, graph_editor& edit) {
  const value_id x = root.inputs[0];
  if (!root.is<ops::log_softmax>() || !edit[x].quantized || !has_static_shape(edit[x])) return false;
  const shape extents = extents_of(edit[x]);
  const std::size_t axis = resolve_axis(root.as<ops::log_softmax>().axis, extents.size());
  const auto length = static_cast<double>(extents[axis]);
  const value_id axes = add_integers(edit, root, {static_cast<std::int64_t>(axis)});
  const value_id largest = add_mover(edit, ops::reduce_max::name, {x, axes}, {}, ":largest");
  const value_id below = add_words(edit, root, ops::sub::name, {x, largest}, 2 * real_reach(edit[x]));
  const value_id near = requantized(edit, below, words_within(exponential_reach + 2));
  const value_id terms = add_table(edit, root, ops::exp::name, [](double real) { return std::exp(real); }, near, 1);
  const value_id sum = add_words(edit, root, ops::reduce_sum::name, {terms, axes}, length);
  const auto logarithm = [](double real) { return std::log(std::max(real, 1.0)); };
  edit.replace(root, ops::sub::name,
               {below, add_table(edit, root, ops::log::name, logarithm, sum, std::log(length + 1))});
  return true;
}

}  // namespace requant::detail::tosa
