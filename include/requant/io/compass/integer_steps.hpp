// The steps of Compass's integer arithmetic, as nodes on plain int64 values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/core/fixed_point.hpp>
#include <requant/io/compass/layer_import.hpp>

namespace requant::detail::compass {

/// The multipliers M / 2^N that a layer stores as `PREFIXscale` and `PREFIXshift`. A lone M or N serves all.
inline std::vector<multiplier> stored_multipliers(const layer& source, std::string_view prefix = "") {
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

inline multiplier stored_multiplier(const layer& source, std::string_view prefix = "") {
  const std::vector<multiplier> scales = stored_multipliers(source, prefix);
  require(scales.size() == 1, "expected one multiplier but found ", scales.size());
  return scales.front();
}

/// A bottom's codes q.
inline value_id wide(const layer_import& in, std::size_t index) { return in.cast(in.raw(index), dtype::int64); }

inline value_id plus(const layer_import& in, value_id x, std::int64_t term) {
  return term == 0 ? x : in("Add", {x, in.integer(term)});
}

inline value_id times(const layer_import& in, value_id x, std::int64_t factor) {
  return factor == 1 ? x : in("Mul", {x, in.integer(factor)});
}

/// q + zp
inline value_id centred(const layer_import& in, std::size_t index) {
  return plus(in, wide(in, index), in.layer.bottom(index).zp);
}

inline value_id clamped(const layer_import& in, value_id x, code_range bounds) {
  return in("Min", {in("Max", {x, in.integer(bounds.min)}), in.integer(bounds.max)});
}

/// floor(x / 2^shift)
inline value_id shifted_down(const layer_import& in, value_id x, value_id shift) {
  return in("BitShift", {x, shift}, {{"direction", "RIGHT"}});
}

inline value_id shifted_up(const layer_import& in, value_id x, value_id shift) {
  return in("BitShift", {x, shift}, {{"direction", "LEFT"}});
}

/// x * M / 2^N, ties to even.
inline value_id rescaled(const layer_import& in, value_id x, multiplier scale) {
  return in("RoundingShift", {times(in, x, scale.mantissa), in.integer(scale.shift)});
}

/// The same with several multipliers, laid out in `extents` to broadcast against x.
inline value_id rescaled(const layer_import& in, value_id x, const std::vector<multiplier>& scales,
                         const shape& extents) {
  if (scales.size() == 1) return rescaled(in, x, scales.front());
  shape mantissas;
  shape shifts;
  for (const multiplier& scale : scales) {
    mantissas.push_back(scale.mantissa);
    shifts.push_back(scale.shift);
  }
  return in("RoundingShift",
            {in("Mul", {x, in.constant(tensor(extents, mantissas))}), in.constant(tensor(extents, shifts))});
}

/// Sets a top to clamp(steps - zp), where `steps` counts steps of its scale from real zero.
inline void set_top_steps(layer_import& in, std::size_t index, value_id steps) {
  const port& top = in.layer.top(index);
  in.set_top(index, clamped(in, plus(in, steps, -top.zp), top.codes));
}

}  // namespace requant::detail::compass
