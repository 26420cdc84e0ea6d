// The steps of Compass's integer arithmetic, as nodes on plain int64 values.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include <requant/compass/ir/layer_import.hpp>
#include <requant/core/fixed_point.hpp>

namespace requant::detail::compass {

/// The multipliers M / 2^N that a layer stores as `PREFIXscale` and `PREFIXshift`. A lone M or N serves all.
REQUANT_LAZY std::vector<multiplier> stored_multipliers(const layer& source, std::string_view prefix = "") {
  const shape mantissas = source.numbers(text(prefix, "scale"));
  const shape shifts = source.numbers(text(prefix, "shift"));
  const std::size_t count = std::max(mantissas.size(), shifts.size());
  const auto fits = [&](const shape& numbers) { return numbers.size() == 1 || numbers.size() == count; };
  require(count > 0 && fits(mantissas) && fits(shifts), mantissas.size(), " multipliers do not fit ", shifts.size(),
          " shifts");
  std::vector<multiplier> scales;
  for (std::size_t i = 0; i < count; ++i) {
    const std::int64_t mantissa = mantissas[i % mantissas.size()];
    const std::int64_t shift = shifts[i % shifts.size()];
    require(qint<32>::codes.contains(mantissa) && -31 <= shift && shift <= 63, "the multiplier ", mantissa, " / 2^",
            shift, " is out of range");
    scales.push_back({static_cast<std::int32_t>(mantissa), static_cast<std::int32_t>(shift)});
  }
  return scales;
}

REQUANT_LAZY multiplier stored_multiplier(const layer& source, std::string_view prefix = "") {
  const std::vector<multiplier> scales = stored_multipliers(source, prefix);
  require(scales.size() == 1, "expected one multiplier but found ", scales.size());
  return scales.front();
}

/// The `count` multipliers of a layer that has one for each of its operands and results.
REQUANT_LAZY std::vector<multiplier> listed_multipliers(const layer& source, std::size_t count,
                                                        std::string_view prefix = "") {
  std::vector<multiplier> scales = stored_multipliers(source, prefix);
  require(scales.size() == count, "expected ", count, " multipliers but found ", scales.size());
  return scales;
}

/// A bottom's codes q.
REQUANT_LAZY value_id wide(const layer_import& in, std::size_t index) { return in.cast(in.raw(index), dtype::int64); }

REQUANT_LAZY value_id plus(const layer_import& in, value_id x, std::int64_t term) {
  return term == 0 ? x : in(ops::add::name, {x, in.integer(term)});
}

REQUANT_LAZY value_id times(const layer_import& in, value_id x, std::int64_t factor) {
  return factor == 1 ? x : in(ops::mul::name, {x, in.integer(factor)});
}

/// q + zp
REQUANT_LAZY value_id centred(const layer_import& in, std::size_t index) {
  return plus(in, wide(in, index), in.layer.bottom(index).zp);
}

REQUANT_LAZY value_id clamped(const layer_import& in, value_id x, code_range bounds) {
  return in(ops::min::name, {in(ops::max::name, {x, in.integer(bounds.min)}), in.integer(bounds.max)});
}

/// floor(x / 2^shift)
REQUANT_LAZY value_id shifted_down(const layer_import& in, value_id x, value_id shift) {
  return in(ops::bit_shift::name, {x, shift}, {{"direction", "RIGHT"}});
}

REQUANT_LAZY value_id shifted_up(const layer_import& in, value_id x, value_id shift) {
  return in(ops::bit_shift::name, {x, shift}, {{"direction", "LEFT"}});
}

/// x * M / 2^N, ties to even.
REQUANT_LAZY value_id rescaled(const layer_import& in, value_id x, multiplier scale) {
  return in(ops::rounding_shift::name, {times(in, x, scale.mantissa), in.integer(scale.shift)});
}

/// The same with several multipliers, laid out in `extents` to broadcast against x.
REQUANT_LAZY value_id rescaled(const layer_import& in, value_id x, const std::vector<multiplier>& scales,
                               const shape& extents) {
  if (scales.size() == 1) return rescaled(in, x, scales.front());
  shape mantissas;
  shape shifts;
  for (const multiplier& scale : scales) {
    mantissas.push_back(scale.mantissa);
    shifts.push_back(scale.shift);
  }
  return in(ops::rounding_shift::name,
            {in(ops::mul::name, {x, in.constant(tensor(extents, mantissas))}), in.constant(tensor(extents, shifts))});
}

/// x / divisor for a positive divisor, ties to even: the floor in halves, and one more bit for any remainder.
REQUANT_LAZY value_id divided_by(const layer_import& in, value_id x, value_id divisor) {
  const value_id twice = times(in, x, 2);
  const value_id rest = in(ops::mod::name, {twice, divisor});
  const value_id halves = in(ops::div::name, {in(ops::sub::name, {twice, rest}), divisor});
  return in(ops::rounding_shift::name,
            {in(ops::add::name, {times(in, halves, 2), in(ops::min::name, {rest, in.integer(1)})}), in.integer(2)});
}

REQUANT_LAZY value_id divided(const layer_import& in, value_id x, std::int64_t divisor) {
  return divided_by(in, x, in.integer(divisor));
}

REQUANT_LAZY value_id entries_at(const layer_import& in, const shape& table, value_id index) {
  return in(ops::gather::name, {in.integers(table), index});
}

/// The layer's table `key` at `position`, an unsigned number of `bits` bits. A shorter table is interpolated, rounding
/// down, and stays level after its last entry.
REQUANT_LAZY value_id looked_up(const layer_import& in, std::string_view key, value_id position, int bits) {
  const shape table = in.layer.numbers(key);
  require(std::has_single_bit(table.size()), "the table '", key, "' has ", table.size(), " entries, not a power of 2");
  const int spacing = bits - std::countr_zero(table.size());
  if (spacing <= 0) return entries_at(in, table, position);
  const value_id index = shifted_down(in, position, in.integer(spacing));
  const value_id entry = entries_at(in, table, index);
  const value_id next =
      entries_at(in, table, in(ops::min::name, {plus(in, index, 1), in.integer(std::ssize(table) - 1)}));
  const value_id past = in(ops::bitwise_and::name, {position, in.integer((std::int64_t{1} << spacing) - 1)});
  return in(ops::add::name, {entry, shifted_down(in, in(ops::mul::name, {in(ops::sub::name, {next, entry}), past}),
                                                 in.integer(spacing))});
}

/// The top's codes for the square root of `scaled`, a sum of squares that its multiplier has brought near 16 bits.
REQUANT_LAZY value_id root_of(const layer_import& in, value_id scaled) {
  return looked_up(in, "sqrt_lut", clamped(in, scaled, quint<16>::codes), 16);
}

inline constexpr code_range unsigned_sums = code_range::of_width(32, false);

/// ceil(log2(number))
REQUANT_LAZY int ceiling_log2(std::int64_t number) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(std::max<std::int64_t>(number, 1) - 1)));
}

/// `rescaled`, as the layers that may have a 32-bit output do it: into more than 16 bits they drop the fraction.
REQUANT_LAZY value_id rescaled_for_top(const layer_import& in, value_id x, const std::vector<multiplier>& scales,
                                       const shape& extents = {}) {
  if (in.layer.top().format.bits <= 16) return rescaled(in, x, scales, extents);
  require(in.layer.top().zp == 0, "an output of more than 16 bits cannot have a zero point");
  shape numerators;
  shape denominators;
  for (const multiplier& scale : scales) {
    numerators.push_back(scale.mantissa * (std::int64_t{1} << std::max(-scale.shift, 0)));
    denominators.push_back(std::int64_t{1} << std::clamp(scale.shift, 0, 62));
  }
  const shape layout = scales.size() == 1 ? shape{} : extents;
  return in(ops::div::name, {in(ops::mul::name, {x, in.constant(tensor(layout, numerators))}),
                             in.constant(tensor(layout, denominators))});
}

/// Sets a top to clamp(steps - zp), where `steps` counts steps of its scale from real zero.
REQUANT_LAZY void set_top_steps(layer_import& in, std::size_t index, value_id steps) {
  const port& top = in.layer.top(index);
  in.set_top(index, clamped(in, plus(in, steps, -top.zp), top.codes));
}

}  // namespace requant::detail::compass
