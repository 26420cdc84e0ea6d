// Quotients, powers, running totals and other short formulas.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include <requant/compass/ir/float_layers.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail::compass {

// ---- Div, Mod and Pow ----

/// Even the quotient of integers is a real number.
REQUANT_LAZY void import_div(layer_import& in) { in.finish(ops::div::name, {real_bottom(in, 0), real_bottom(in, 1)}); }

REQUANT_LAZY bool gives_plain_integers(const node_export& out) {
  return !out.output().quantized && !out.top().is_float();
}

REQUANT_LAZY void write_div(node_export& out) {
  if (gives_plain_integers(out)) {
    out.add("DivMod", all_bottoms(out), {out.top(), out.temporary(out.top())}).set("mode", "TRUNC");
  } else {
    add_float_layer(out, "Div", all_bottoms(out), {out.top()});
  }
}

REQUANT_LAZY void import_mod(layer_import& in) {
  const dtype type = in.layer.bottom(0).is_float() || in.layer.bottom(1).is_float() ? dtype::float32 : dtype::int64;
  in.finish(ops::mod::name, {raw_as(in, 0, type), raw_as(in, 1, type)},
            {{"fmod", std::int64_t{in.layer.flag("fmod")}}});
}

REQUANT_LAZY void write_mod(node_export& out) {
  const bool truncates = out.as<ops::mod>().fmod;
  if (gives_plain_integers(out)) {
    out.add("DivMod", all_bottoms(out), {out.temporary(out.top()), out.top()})
        .set("mode", truncates ? "TRUNC" : "FLOOR");
  } else {
    add_float_layer(out, "Mod", all_bottoms(out), {out.top()}).set("fmod", truncates);
  }
}

/// A constant exponent that repeats one number becomes that number, so that the power can be a table.
REQUANT_LAZY void import_pow(layer_import& in) {
  const tensor* contents = in.bottom_contents(1);
  const std::vector<float> exponents = contents == nullptr ? std::vector<float>{} : to_vector<float>(*contents);
  const bool is_one_number = !exponents.empty() &&
                             std::ranges::count(exponents, exponents.front()) == std::ssize(exponents) &&
                             in.layer.bottom(0).extents == in.layer.top().extents;
  in.finish(ops::pow::name, {real_bottom(in, 0), is_one_number ? in.real(exponents.front()) : real_bottom(in, 1)});
}

REQUANT_LAZY void write_pow(node_export& out) { add_float_layer(out, "Pow", all_bottoms(out), {out.top()}); }

REQUANT_LAZY void import_squared_difference(layer_import& in) {
  const value_id difference = in(ops::sub::name, {real_bottom(in, 0), real_bottom(in, 1)});
  in.finish(ops::mul::name, {difference, difference});
}

// ---- FakeQuantWithMinMaxVars ----

/// Rounds to 2^bits levels that span from `min` to `max`, moved so that zero is one of them.
REQUANT_LAZY void import_fake_quant(layer_import& in) {
  const std::int64_t bits = integer_within(in.layer, "num_bits", {1, 24});
  const float low = in.layer.real("min");
  const float span = in.layer.real("max") - low;
  require(span > 0 && std::isfinite(span), "'min' must be below 'max'");
  const auto steps = static_cast<float>((1 << bits) - 1);
  const float step = span / steps;
  const float first = std::clamp(std::nearbyint(low / step), -steps, 0.0F);
  const attribute_map bounds{{"min", in.layer.flag("narrow_range") ? first + 1 : first}, {"max", first + steps}};
  const value_id levels =
      in(ops::clip::name, {in(ops::round::name, {in(ops::mul::name, {real_bottom(in, 0), in.real(steps / span)})})},
         bounds);
  in.finish(ops::mul::name, {levels, in.real(step)});
}

// ---- Along one axis ----

REQUANT_LAZY attribute_map cumulate_attributes(const layer& source) {
  return {{"exclusive", std::int64_t{source.flag("exclusive")}}, {"reverse", std::int64_t{source.flag("reverse")}}};
}

REQUANT_LAZY void import_cumulate(layer_import& in) {
  const bool adds = in.layer.choice("method", {"SUM", "PROD"}) == "SUM";
  in.finish(adds ? ops::cum_sum::name : ops::cum_prod::name, {in.bottom(0), in.integer(in.layer.integer("axis"))},
            cumulate_attributes(in.layer));
}

REQUANT_LAZY void write_cumulate(node_export& out) {
  const auto op = out.as<accumulation>();
  layer& added = add_float_layer(out, "Cumulate", {out.bottom(0)}, {out.top()});
  added.set("method", out.source.is<ops::cum_sum>() ? "SUM" : "PROD");
  added.set("axis", resolve_axis(out.integers(1).at(0), out.top().rank()));
  added.set("exclusive", op.exclusive);
  added.set("reverse", op.reverse);
}

REQUANT_LAZY void import_log_softmax(layer_import& in) {
  in.finish(ops::log_softmax::name, {real_bottom(in, 0)}, {{"axis", in.layer.integer("axis")}});
}

REQUANT_LAZY void write_log_softmax(node_export& out) {
  add_float_layer(out, "LogSoftmax", {out.bottom(0)}, {out.top()})
      .set("axis", resolve_axis(out.as<ops::log_softmax>().axis, out.top().rank()));
}

}  // namespace requant::detail::compass
