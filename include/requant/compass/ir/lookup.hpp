// Compass's lookup tables: how one is read, and how a Table becomes one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <vector>

#include <requant/compass/ir/integer_steps.hpp>
#include <requant/compass/ir/layer_import.hpp>
#include <requant/compass/ir/node_export.hpp>
#include <requant/core/function_ref.hpp>
#include <requant/quant/table_view.hpp>

namespace requant::detail::compass {

/// The ways in which a layer reads its constant `lut`.
enum class lut_reading : std::uint8_t {
  usual,     ///< entry 0 is for the lowest code, or for the one below it if the range is restricted
  unpadded,  ///< entry 0 is always for the lowest code
  periodic,  ///< as `unpadded` up to 8 bits; above, the table spans one period and is not interpolated
};

/// The input code of entry 0.
REQUANT_LAZY std::int64_t first_code(const port& x, lut_reading reading) {
  const bool is_padded = reading == lut_reading::usual && x.format.is_signed() && x.codes.min == -x.codes.max;
  return x.codes.min - (is_padded ? 1 : 0);
}

/// What the layer's table gives for `codes`.
REQUANT_LAZY value_id read_from_lut(const layer_import& in, value_id codes, lut_reading reading) {
  const port& x = in.layer.bottom(0);
  require(x.format.bits <= 32, "a table cannot be read with ", x.format.name);
  if (reading != lut_reading::periodic || x.format.bits <= 8) {
    return looked_up(in, "lut", plus(in, codes, -first_code(x, reading)), x.format.bits);
  }
  const value_id phase = rescaled(in, plus(in, codes, x.zp), stored_multiplier(in.layer));
  const value_id last = in.integer(std::ssize(in.layer.numbers("lut")) - 1);
  return looked_up(in, "lut", in(ops::bitwise_and::name, {phase, last}), 0);
}

/// Makes top 0 `function` of bottom 0, where that spells out the layer's arithmetic on int64 codes. Between narrow
/// types it is worked out now for every code, so that a run costs one lookup.
REQUANT_LAZY void set_top_by_code(layer_import& in, function_ref<value_id(value_id)> function) {
  const port& x = in.layer.bottom(0);
  const port& y = in.layer.top();
  if (x.format.bits > 16 || y.format.bits > 16) return in.set_top(0, function(wide(in, 0)));
  shape codes(static_cast<std::size_t>(x.codes.max - x.codes.min + 1));
  std::iota(codes.begin(), codes.end(), x.codes.min);
  const quantization result = y.quantized();
  const shared_tensor entries = in.settled(in.cast(function(in.integers(codes)), result.storage())).constant;
  require(entries != nullptr, "the model has too many tables to work out");
  in.set_top(0, in.labelled(in.main(ops::table::name, {in.codes(0)}, {{"entries", entries}}), result));
}

/// The `lut` under which Compass follows a quantized Table. It is the same function if the Table has an entry for each
/// code; otherwise it has the same samples, between which Compass rounds down.
REQUANT_LAZY tensor lut_of_table(node_export& out, lut_reading reading) {
  const port x = out.bottom(0);
  const auto op = out.as<ops::table>();
  const shared_tensor& entries = op.entries;
  require(entries && entries->size() > 0 && out.input(0).quantized && out.output().quantized,
          "the table has no entries");
  const std::vector<std::int32_t> listed = to_vector<std::int32_t>(*entries);
  std::function<std::int32_t(std::int32_t)> table =
      direct_view<std::int32_t>{listed, static_cast<std::int32_t>(x.codes.min)};
  int spacing_bits = 0;
  if (op.form) {
    require(interpolated_view::allows(entries->size(), x.codes), "the table's length does not suit its input");
    const auto form = static_cast<table_form>(*op.form);
    const auto view = interpolated_view::of(entries->values<std::int16_t>(), x.codes, out.top().codes, form);
    table = view;
    spacing_bits = view.spacing_bits;
    if (spacing_bits > 0) out.rounds_differently();
  }
  const code_range results = out.top().codes;
  shape samples;
  for (std::int64_t offset = 0; offset < std::int64_t{1} << x.format.bits; offset += std::int64_t{1} << spacing_bits) {
    samples.push_back(results.clamp(table(static_cast<std::int32_t>(first_code(x, reading) + offset))));
  }
  return vector_tensor(samples);
}

}  // namespace requant::detail::compass
