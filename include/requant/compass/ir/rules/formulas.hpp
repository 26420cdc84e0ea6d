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

REQUANT_LAZY void write_div(node_export& out) { add_whole(out, "Div"); }

REQUANT_LAZY void import_mod(layer_import& in) {
  const dtype type = in.layer.bottom(0).is_float() || in.layer.bottom(1).is_float() ? dtype::float32 : dtype::int64;
  in.finish(ops::mod::name, {raw_as(in, 0, type), raw_as(in, 1, type)},
            {{"fmod", std::int64_t{in.layer.flag("fmod")}}});
}

REQUANT_LAZY layer& add_mod(const node_export& out) {
  layer& added = add_whole(out, "Mod");
  added.set("fmod", out.as<ops::mod>().fmod);
  return added;
}

/// A Div or a Mod of plain integers.
REQUANT_LAZY void write_whole_division(node_export& out) {
  const bool is_quotient = out.source.is<ops::div>();
  const port unused = out.temporary(out.top());
  out.add("DivMod", all_bottoms(out), {is_quotient ? out.top() : unused, is_quotient ? unused : out.top()})
      .set("mode", is_quotient || out.as<ops::mod>().fmod ? "TRUNC" : "FLOOR");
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

REQUANT_LAZY void write_pow(node_export& out) { out.add("Pow", all_bottoms(out), {out.top()}); }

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

REQUANT_LAZY layer& add_cumulate(const node_export& out) {
  const auto op = out.as<accumulation>();
  layer& added = out.add("Cumulate", {out.bottom(0)}, {out.top()});
  added.set("method", out.source.is<ops::cum_sum>() ? "SUM" : "PROD");
  added.set("axis", resolve_axis(out.integers(1).at(0), out.top().rank()));
  added.set("exclusive", op.exclusive);
  added.set("reverse", op.reverse);
  return added;
}

REQUANT_LAZY void import_log_softmax(layer_import& in) {
  in.finish(ops::log_softmax::name, {real_bottom(in, 0)}, {{"axis", in.layer.integer("axis")}});
}

REQUANT_LAZY layer& add_log_softmax(const node_export& out) {
  require(!out.source.has_input(1), "Compass's LogSoftmax takes no mask");
  layer& added = out.add("LogSoftmax", {out.bottom(0)}, {out.top()});
  added.set("axis", resolve_axis(out.as<ops::log_softmax>().axis, out.top().rank()));
  return added;
}

}  // namespace requant::detail::compass
