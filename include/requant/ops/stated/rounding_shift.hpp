// Division by a power of two, to the nearest integer.
#pragma once

#include <algorithm>
#include <cstdint>

#include <requant/ops/logic/broadcasting.hpp>
#include <requant/ops/stated/family.hpp>

namespace requant {
namespace detail {

/// x / 2^shift, ties to even. A negative shift multiplies, and saturates at +-2^62.
constexpr std::int64_t shift_to_nearest_even(std::int64_t x, std::int64_t shift) noexcept {
  if (shift > 63) return 0;
  if (shift <= 0) {
    const std::int64_t factor = std::int64_t{1} << (shift < -62 ? 62 : -shift);
    const std::int64_t most = (std::int64_t{1} << 62) / factor;
    return std::clamp(x, -most, most) * factor;
  }
  const std::int64_t below = x >> shift;
  const std::uint64_t half = std::uint64_t{1} << (shift - 1);
  const std::uint64_t rest = static_cast<std::uint64_t>(x) & (2 * half - 1);
  return rest + static_cast<std::uint64_t>(below & 1) > half ? below + 1 : below;
}

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<rounding_shift, Lazy> : rounding_shift, detail::broadcast_operator {
  using signatures = forms<signature<std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::index;

  void infer(shape_context& context) const {
    require_same_type(context.input(0), context.input(1));
    context.set_output(0, context.input(0).type, joint_extents(context, 2));
  }

  step prepare(auto, plan_context& context) const {
    using number = std::int64_t;
    return detail::map_broadcast<number, number, number>(
        context, [](number x, number shift) { return detail::shift_to_nearest_even(x, shift); });
  }
};

}  // namespace ops
}  // namespace requant
