// The rewrites that bring tables and Softmax into the forms that TABLE reads.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include <requant/formats/tflite/import/code_functions.hpp>
#include <requant/formats/tosa/elementwise.hpp>
#include <requant/quant/table_fill.hpp>
#include <requant/targets/tosa/codes.hpp>

namespace requant::detail::tosa {

/// The attributes of a Table of words that follows `function` with 513 entries, unless it would be off by more than a
/// code and a part in 2,048 of the codes.
template <real_function Function>
std::optional<attribute_map> short_table(const Function& function, const encoding& in, const encoding& out) {
  tensor entries(dtype::int16, {513});
  const interpolated_view view = fill_interpolated_table(function, in, out, entries.values<std::int16_t>());
  const double tolerance = 1 + static_cast<double>(out.codes.max - out.codes.min) / 2048;
  if (worst_error(view, function, in, out) > tolerance || !suits_table(to_vector<std::int64_t>(entries)))
    return std::nullopt;
  return attribute_map{{"entries", share(std::move(entries))},
                       {"form", static_cast<std::int64_t>(table_form::centred)}};
}

/// A Table of words gets the 513 entries of TABLE, if they follow it. Any other gets an entry for each code.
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

  tensor results = results_for(root, x, y, all_codes(in.codes), edit.operators());
  const auto function = [&, codes = to_vector<std::int64_t>(results)](double real) {
    return out.map.dequantize(codes[in.map.quantize(real, in.codes) - in.codes.min]);
  };
  const std::optional<attribute_map> shortened = takes_words ? short_table(function, in, out) : std::nullopt;
  root.attributes = shortened.value_or(attribute_map{{"entries", share(std::move(results))}});
  return true;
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

}  // namespace requant::detail::tosa
