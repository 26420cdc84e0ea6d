// Random numbers that follow from a seed and a shape alone, and so are drawn when a graph is planned.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <utility>

#include <requant/ops/operand_checks.hpp>
#include <requant/ops/planned_only.hpp>
#include <requant/ops/signal/family.hpp>

namespace requant {
namespace detail {

/// The same numbers on every machine. The generator and the logarithm are integer arithmetic, and the rest is products,
/// quotients and roots, which are correctly rounded and which no compiler can fuse.
class noise_source {
 public:
  explicit noise_source(std::uint64_t seed) noexcept : state_(seed) {}

  /// A multiple of 2^-24 in [0, 1).
  float uniform() noexcept { return static_cast<float>(next() >> 40) * 0x1p-24F; }

  /// By the polar method: u sqrt(-2 ln(s) / s), for a point (u, v) in the unit circle and s = u^2 + v^2.
  float normal() noexcept {
    constexpr std::int64_t radius = std::int64_t{1} << 31;
    for (;;) {
      const std::uint64_t bits = next();
      const std::int64_t u = static_cast<std::int64_t>(bits >> 32) - radius;
      const std::int64_t v = static_cast<std::int64_t>(bits & UINT32_MAX) - radius;
      const std::uint64_t s = static_cast<std::uint64_t>(u * u) + static_cast<std::uint64_t>(v * v);
      if (s == 0 || s >= std::uint64_t{1} << 62) continue;
      const double square = 2 * natural(62 * one - fixed_log2(s)) / static_cast<double>(s);
      return static_cast<float>(static_cast<double>(u) * std::sqrt(square));
    }
  }

  /// -ln(-ln(u)), for a uniform u.
  float gumbel() noexcept {
    constexpr std::int64_t log2_of_ln2 = -567758570;                // times `one`
    const std::int64_t inner = 64 * one - fixed_log2(next() | 1U);  // -log2(u), which is at least one unit
    const std::int64_t outer = fixed_log2(static_cast<std::uint64_t>(inner)) - fraction_bits * one + log2_of_ln2;
    return static_cast<float>(natural(-outer));
  }

 private:
  static constexpr int fraction_bits = 30;
  static constexpr std::int64_t one = std::int64_t{1} << fraction_bits;

  /// SplitMix64
  std::uint64_t next() noexcept {
    std::uint64_t mixed = state_ += 0x9E3779B97F4A7C15;
    mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EB;
    return mixed ^ (mixed >> 31);
  }

  /// log2(x) * `one` for x > 0, never rounded up. Each squaring of the mantissa gives one more bit.
  static std::int64_t fixed_log2(std::uint64_t x) noexcept {
    const int zeros = std::countl_zero(x);
    std::uint64_t mantissa = (x << zeros) >> 32;  // in [1, 2), times 2^31
    std::int64_t result = 63 - zeros;
    for (int bit = 0; bit < fraction_bits; ++bit) {
      mantissa = (mantissa * mantissa) >> 31;
      const std::uint64_t carry = mantissa >> 32;
      mantissa >>= carry;
      result = 2 * result + static_cast<std::int64_t>(carry);
    }
    return result;
  }

  /// The natural logarithm for one that `fixed_log2` gives.
  static double natural(std::int64_t binary) noexcept {
    constexpr double unit = std::numbers::ln2 / static_cast<double>(one);
    return static_cast<double>(binary) * unit;
  }

  std::uint64_t state_;
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<noise, Lazy> : noise, detail::planned_only {
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const {
    detail::require_one_of("distribution", distribution, {"uniform", "normal", "gumbel"});
    auto draw = &detail::noise_source::uniform;
    if (distribution == "normal") draw = &detail::noise_source::normal;
    if (distribution == "gumbel") draw = &detail::noise_source::gumbel;
    detail::noise_source source(std::bit_cast<std::uint32_t>(seed));
    tensor numbers(dtype::float32, context.integers(0));
    std::ranges::generate(numbers.values<float>(), [&] { return (source.*draw)(); });
    context.set_constant(0, std::move(numbers));
  }
};

}  // namespace ops
}  // namespace requant
