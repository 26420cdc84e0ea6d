// Fitting the codes of a Table's input to its function.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>

#include <requant/passes/tables.hpp>
#include <requant/quant/scheme.hpp>

namespace requant::detail {

/// The part of `range` outside which `function` stays within `tolerance` of its value at the nearer end. Codes spent
/// beyond that, as on the flat side of a hard-swish, would tell the function nothing.
REQUANT_LAZY real_range without_flat_ends(real_range range, const table_function& function, double tolerance) {
  constexpr int steps = 1024;
  const auto last_flat_point = [&](double from, double to) {
    const double level = function(from);
    const auto point = [&](int step) { return from + (to - from) * step / steps; };
    const auto is_flat = [&](double result) { return std::abs(result - level) <= tolerance; };
    int step = 0;
    for (bool goes_on = true; goes_on && step < steps;) {
      std::array<double, table_function::batch> ahead{};
      std::ranges::generate(ahead, [&, next = step]() mutable { return point(++next); });
      function.in_place(ahead);
      const auto rise = std::ranges::find_if_not(ahead, is_flat);
      step += static_cast<int>(rise - ahead.begin());
      goes_on = rise == ahead.end();
    }
    return static_cast<float>(point(step));
  };
  const real_range trimmed{last_flat_point(range.min, range.max), last_flat_point(range.max, range.min)};
  return trimmed.min < trimmed.max ? trimmed : range;
}

struct curve_point {
  double x;
  double y;
};

/// Where `function` jumps between two of its points, if most of its rise there is one jump.
REQUANT_LAZY std::optional<double> jump_between(const table_function& function, curve_point low, curve_point high) {
  const auto rise = [](curve_point from, curve_point to) { return std::abs(to.y - from.y); };
  const double whole = rise(low, high);
  if (!std::isnormal(whole)) return std::nullopt;
  for (int halving = 0; halving < 20; ++halving) {
    const double x = (low.x + high.x) / 2;
    const curve_point middle{x, function(x)};
    (rise(low, middle) > rise(middle, high) ? high : low) = middle;
    if (!(rise(low, high) > whole / 2)) return std::nullopt;
  }
  return (low.x + high.x) / 2;
}

/// `map` with a step up to an eighth coarser, if that puts the jump of `function` nearest to zero half-way between two
/// codes. Rounding then takes no number across it.
REQUANT_LAZY affine with_jump_between_codes(affine map, code_range codes, const table_function& function) {
  const auto point_of = [&](std::int64_t code) {
    return curve_point{map.dequantize(code), function(map.dequantize(code))};
  };
  double nearest = std::numeric_limits<double>::infinity();
  curve_point low = point_of(codes.min);
  for (std::int64_t code = codes.min; code < codes.max; ++code) {
    const curve_point high = point_of(code + 1);
    const double distance = std::abs(jump_between(function, low, high).value_or(0));
    if (distance > map.scale) nearest = std::min(nearest, distance);
    low = high;
  }
  const double steps = std::floor(nearest / map.scale - 0.5) + 0.5;
  if (std::isfinite(nearest) && nearest / steps <= map.scale * 1.125) map.scale = static_cast<float>(nearest / steps);
  return map;
}

}  // namespace requant::detail
