// The Reduce layer.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>

#include <requant/compass/ir/axis_set.hpp>
#include <requant/compass/ir/integer_steps.hpp>
#include <requant/quant/arithmetic_multipliers.hpp>

namespace requant::detail::compass {

inline constexpr method_row reduction_methods[] = {{"MIN", ops::reduce_min::name},   {"MAX", ops::reduce_max::name},
                                                   {"SUM", ops::reduce_sum::name},   {"MEAN", ops::reduce_mean::name},
                                                   {"PROD", ops::reduce_prod::name}, {"L1", ops::reduce_l1::name},
                                                   {"L2", ops::reduce_l2::name}};

REQUANT_LAZY std::string reduction_method(const layer& source) {
  return source.choice(
      "method", {"MIN", "MAX", "SUM", "MEAN", "PROD", "ANY", "ALL", "VARIANCE", "UNBIASED_VARIANCE", "L1", "L2"});
}

/// Whether any or all of the numbers are other than zero.
REQUANT_LAZY value_id reduce_truth(const layer_import& in, const std::string& method, value_id x, value_id axes) {
  const value_id flags = in.cast(in.cast(x, dtype::boolean), dtype::uint8);
  return in.main(method == "ANY" ? ops::reduce_max::name : ops::reduce_min::name, {flags, axes});
}

REQUANT_LAZY void import_reduce(layer_import& in) {
  const std::string method = reduction_method(in.layer);
  const axis_set reduced(in.layer.bottom(0).extents, in.layer.integers("axis"));
  const value_id axes = in.integers(reduced.axes);
  if (method == "ANY" || method == "ALL") return in.set_top(0, reduce_truth(in, method, in.raw(0), axes));
  const value_id x = in.cast(in.raw(0), in.layer.is_float() ? dtype::float32 : dtype::int64);
  if (!method.ends_with("VARIANCE")) {
    return in.set_top(0, in.main(operator_for(reduction_methods, method), {x, axes}));
  }
  const value_id reals = in.cast(x, dtype::float32);
  const value_id squares = in.main(ops::reduce_sum_square::name,
                                   {in(ops::sub::name, {reals, in(ops::reduce_mean::name, {reals, axes})}), axes});
  const std::int64_t freedom = reduced.count() - (method == "VARIANCE" ? 0 : 1);
  in.set_top(0, in(ops::mul::name, {squares, in.real(1 / static_cast<double>(freedom))}));
}

/// The running product is halved whenever it leaves 16 bits, and the halvings come off the shift.
REQUANT_LAZY value_id exact_product(layer_import& in, const axis_set& reduced) {
  constexpr std::int64_t most_factors = 1024;
  require(reduced.count() <= most_factors, "a product of ", reduced.count(), " factors is past the limit of ",
          most_factors);
  const port& bottom = in.layer.bottom(0);
  const std::int64_t kept_bits = bottom.codes.min < -bottom.zp ? 15 : 16;
  const value_id rows = in.reshape(in.transpose(centred(in, 0), reduced.last()), {in.integers({-1, reduced.count()})});
  value_id product = in.integer(1);
  value_id shift = in.integer(integer_within(in.layer, "shift_value", qint<32>::codes));
  for (std::int64_t i = 0; i < reduced.count(); ++i) {
    product = in(ops::mul::name, {product, in(ops::gather::name, {rows, in.integer(i)}, {{"axis", 1}})});
    const value_id halvings =
        in(ops::max::name, {plus(in, in(ops::bit_length::name, {product}), -kept_bits), in.integer(0)});
    product = shifted_down(in, product, halvings);
    shift = in(ops::sub::name, {shift, halvings});
  }
  const std::int64_t mantissa = integer_within(in.layer, "scale_value", qint<32>::codes);
  const value_id steps = in(ops::rounding_shift::name, {times(in, product, mantissa), shift});
  return in.reshape(steps, {in.integers(in.layer.top().extents)});
}

/// Sums are shifted into 16 bits before their multiplier, by as much as the largest in the whole tensor needs.
REQUANT_LAZY value_id rescaled_from_16_bits(const layer_import& in, value_id sums) {
  const multiplier scale = stored_multiplier(in.layer);
  sums = clamped(in, sums, unsigned_sums);
  const value_id bits = in(ops::bit_length::name, {plus(in, in(ops::reduce_max::name, {sums}), -1)});
  const value_id dropped = in(ops::max::name, {plus(in, bits, -16), in.integer(0)});
  const value_id kept = clamped(in, shifted_down(in, sums, dropped), quint<16>::codes);
  return in(ops::rounding_shift::name,
            {times(in, kept, scale.mantissa), in(ops::sub::name, {in.integer(scale.shift), dropped})});
}

REQUANT_LAZY void exact_reduce(layer_import& in) {
  const std::string method = reduction_method(in.layer);
  const axis_set reduced(in.layer.bottom(0).extents, in.layer.integers("axis"));
  const value_id axes = in.integers(reduced.axes);
  if (method == "MAX" || method == "MIN") {
    return in.set_top(0, in.main(operator_for(reduction_methods, method), {in.raw(0), axes}));
  }
  if (method == "PROD") return set_top_steps(in, 0, exact_product(in, reduced));
  if (method.ends_with("VARIANCE")) {
    require(reduced.count() > 0, "there is nothing to reduce");
    const value_id codes = wide(in, 0);
    const value_id mean = divided(in, in(ops::reduce_sum::name, {codes, axes}), reduced.count());
    const value_id squares = in.main(ops::reduce_sum_square::name, {in(ops::sub::name, {codes, mean}), axes});
    return set_top_steps(in, 0, rescaled(in, squares, stored_multiplier(in.layer)));
  }
  const value_id x = centred(in, 0);
  if (method == "ANY" || method == "ALL") return in.set_top(0, reduce_truth(in, method, x, axes));
  if (method == "L1") return set_top_steps(in, 0, rescaled_from_16_bits(in, in.main(ops::reduce_l1::name, {x, axes})));
  if (method == "L2")
    return in.set_top(0, root_of(in, rescaled_from_16_bits(in, in.main(ops::reduce_sum_square::name, {x, axes}))));
  set_top_steps(in, 0, rescaled(in, in.main(ops::reduce_sum::name, {x, axes}), stored_multiplier(in.layer)));
}

// ---- Writing ----

/// so / si^count. Its shift can be longer than any other layer's.
REQUANT_LAZY multiplier multiplier_of_product(const port& x, const port& y, std::int64_t count) {
  const double exponent = std::log2(double{y.scale}) - static_cast<double>(count) * std::log2(double{x.scale});
  const double shift = std::floor(std::log2(32767.0) - exponent);
  return {static_cast<std::int32_t>(std::lround(std::exp2(exponent + shift))), static_cast<std::int32_t>(shift)};
}

/// The multiplier takes the square of the top's largest value to 2^16, and the table takes that back to a code.
REQUANT_LAZY void set_root(layer& target, const port& x, const port& y) {
  constexpr std::int64_t entries = 1024;
  const auto highest = static_cast<double>(y.codes.max + y.zp);
  const double input_steps = highest / y.scale * x.scale;
  const multiplier scale = compass_multiplier(65536 / (input_steps * input_steps), 15);
  shape table;
  for (std::int64_t i = 0; i < entries; ++i) {
    const std::int64_t code = i * 65536 / entries;
    const double root = std::sqrt(static_cast<double>(code) / scale.value()) / x.scale;
    table.push_back(y.codes.clamp(round_half_even(root * y.scale) - y.zp));
  }
  set_multiplier(target, scale);
  target.set_constant("sqrt_lut", vector_tensor(table), y.format);
}

/// Compass has no sum of squares, so they get a layer of their own.
REQUANT_LAZY port add_squares(const node_export& out, const port& x) {
  port squares = x;
  const multiplier scale{1, x.format.bits > 8 ? 2 : 0};
  if (out.is_exact()) {
    squares = {.format = format_of(dtype::int32), .extents = x.extents, .codes = qint<32>::codes};
    squares.scale = x.scale * x.scale * static_cast<float>(scale.value());
  }
  squares = out.temporary(squares);
  layer& added = out.add("Eltwise", {x, x}, {squares});
  added.set("method", "MUL");
  if (out.is_exact()) set_multiplier(added, scale);
  return squares;
}

REQUANT_LAZY void write_reduce(node_export& out) {
  shape listed = out.source.has_input(1) ? out.integers(1) : shape{};
  port x = out.bottom(0);
  if (listed.empty() && !out.as<reduction>().noop_with_empty_axes) listed = first_axes(x.rank());
  const axis_set reduced(x.extents, listed);
  const bool sums_squares = out.source.is<ops::reduce_sum_square>();
  const std::string_view method = sums_squares ? "SUM" : method_for(reduction_methods, out.source);
  if (sums_squares) x = add_squares(out, x);
  shape kept = x.extents;
  std::ranges::for_each(reduced.axes, [&](std::int64_t axis) { kept[axis] = 1; });
  layer& added = out.add_in_shape("Reduce", {x}, kept);
  added.set("method", method);
  added.set("axis", reduced.axes);
  if (added.is_float() || method == "MAX" || method == "MIN") return;

  const port y = out.top();
  if (out.output().quantized || method != "SUM") out.rounds_differently();
  if (method == "PROD") {
    set_multiplier(added, multiplier_of_product(x, y, reduced.count()));
    return added.set("shift_type", "int32");
  }
  if (method == "L2") return set_root(added, x, y);
  const double terms = method == "MEAN" ? static_cast<double>(reduced.count()) : 1;
  set_multiplier(added, compass_multiplier(double{y.scale} / x.scale / terms, 15));
}

}  // namespace requant::detail::compass
